#include "core/internal/contraction.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "core/internal/backend.h"
#include "core/internal/lanes.h"
#include "core/internal/thread_pool.h"
#include "core/src/cpu/tiling.h"
#include "support/dice.h"

namespace nestrnn::test {
namespace {

using namespace internal;
using Index = std::array<int64_t, 4>;

Index sizes_of(const Tensor& x) { return {x.shape(0), x.shape(1), x.shape(2), x.shape(3)}; }

template <class Visit>
void for_each_index(const Index& sizes, const Visit& visit) {
  for (int64_t n = 0; n < sizes[0]; ++n) {
    for (int64_t c = 0; c < sizes[1]; ++c) {
      for (int64_t h = 0; h < sizes[2]; ++h) {
        for (int64_t w = 0; w < sizes[3]; ++w) visit(n, c, h, w);
      }
    }
  }
}

// The input that a tap brings to a result, or -1.
int64_t source(const WindowAxis& axis, bool is_transposed, int64_t size, int64_t result,
               int64_t tap) {
  int64_t at = result * axis.stride + tap * axis.dilation - axis.before;
  if (is_transposed) {
    const int64_t spread = result + axis.before - tap * axis.dilation;
    at = spread % axis.stride == 0 ? spread / axis.stride : -1;
  }
  return at >= 0 && at < size ? at : -1;
}

Tensor reference(const ConvolutionLayer& layer, const Tensor& x, const Windows& windows) {
  const Index in = sizes_of(x);
  const int64_t taps = windows[0].taps * windows[1].taps;
  const int64_t channels = in[1] / layer.groups;
  const int64_t outputs = layer.weight.size() / (in[1] * taps);
  const Index sizes{in[0], layer.groups * outputs, windows[0].outputs, windows[1].outputs};
  const float* values = x.data<float>().data();
  const float* weights = layer.weight.data<float>().data();
  std::vector<float> out;
  for_each_index(sizes, [&](int64_t n, int64_t o, int64_t h, int64_t w) {
    double sum = layer.bias.defined() ? layer.bias.data<float>()[o] : 0;
    for (int64_t t = 0; t < taps; ++t) {
      const int64_t i = source(windows[0], layer.is_transposed, in[2], h, t / windows[1].taps);
      const int64_t j = source(windows[1], layer.is_transposed, in[3], w, t % windows[1].taps);
      for (int64_t k = 0; k < channels && i >= 0 && j >= 0; ++k) {
        const int64_t c = o / outputs * channels + k;
        const int64_t pair = layer.is_transposed ? c * outputs + o % outputs : o * channels + k;
        sum += double{values[((n * in[1] + c) * in[2] + i) * in[3] + j]} * weights[pair * taps + t];
      }
    }
    out.push_back(static_cast<float>(sum));
  });
  return Tensor::of<float>(out, {sizes[0], sizes[1], sizes[2], sizes[3]});
}

// Images whose axes lie in a random order, some with gaps and some backwards.
struct Tile {
  Tile(Dice& draw, const Index& sizes, int64_t width, int64_t slack) : lanes(width) {
    std::array<int, 4> order{3, 2, 1, 0};
    const bool is_plain = draw.between(0, 2) == 0;
    for (int i = 3; i > 0 && !is_plain; --i) std::swap(order[i], order[draw.between(0, i)]);
    int64_t stride = 1;
    for (const int axis : order) {
      const bool is_backwards = !is_plain && draw.between(0, 9) == 0;
      layout.strides[axis] = is_backwards ? -stride : stride;
      if (is_backwards) first += (sizes[axis] - 1) * stride * lanes;
      stride *= sizes[axis] + (!is_plain && draw.between(0, 5) == 0 ? 1 : 0);
    }
    layout.sizes = sizes;
    memory.assign(stride * lanes + slack, kNaN);
  }

  // Lane l holds the lth batch of `images`.
  void fill(const Tensor& images) {
    const float* next = images.data<float>().data();
    const int64_t* strides = layout.strides.data();
    for (int64_t lane = 0; lane < lanes; ++lane) {
      float* to = memory.data() + first + lane;
      for_each_index(layout.sizes, [&](int64_t n, int64_t c, int64_t h, int64_t w) {
        to[(n * strides[0] + c * strides[1] + h * strides[2] + w * strides[3]) * lanes] = *next++;
      });
    }
  }

  int64_t lanes;
  ImageLayout layout{};
  int64_t first = 0;
  std::vector<float> memory;
};

// The results have the bits of `want`, and nothing else is written.
Verdict gives(Dice& draw, const Filter& filter, const Windows& windows, int64_t lanes,
              const Tensor& x, const Tensor& want, ThreadPool* pool = nullptr) {
  const auto one_lane = [&](const Tensor& all) {
    return Index{all.shape(0) / lanes, all.shape(1), all.shape(2), all.shape(3)};
  };
  Tile in(draw, one_lane(x), lanes, kSlackFloats);
  Tile out(draw, one_lane(want), lanes, 0);
  Tile expected = out;
  in.fill(x);
  expected.fill(want);
  const ContractionShape shape{windows, in.layout, out.layout, lanes};
  EXPECT_GT(Contraction::cycles(filter, shape), 0);
  Contraction(filter, shape).run(&in.memory[in.first], &out.memory[out.first], pool);
  if (std::memcmp(out.memory.data(), expected.memory.data(), out.memory.size() * 4) == 0)
    return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "other bits with " << lanes << " lanes";
}

WindowAxis draw_axis(Dice& draw, int64_t size, bool is_transposed) {
  WindowAxis axis{draw.one_of<int64_t>({1, 1, 2, 3, 3, 5}),
                  draw.one_of<int64_t>({1, 1, 1, 2, 3, 4}), draw.one_of<int64_t>({1, 1, 1, 2, 3}),
                  draw.one_of<int64_t>({0, 0, 1, 1, 2, 5, -1})};
  const int64_t whole = is_transposed ? (size - 1) * axis.stride + axis.span() - axis.before
                                      : (size + axis.before - axis.span()) / axis.stride + 1;
  axis.outputs = std::max<int64_t>(whole + draw.one_of<int64_t>({0, 0, 1, 2, -1}), 1);
  return axis;
}

void check_convolution(uint64_t seed) {
  SCOPED_TRACE(seed);
  Dice draw(seed);
  Random random(seed);
  const bool is_transposed = draw.between(0, 2) == 0;
  const auto groups = draw.one_of<int64_t>({1, 1, 1, 2, 3, draw.one_of<int64_t>({8, 19, 70})});
  const int64_t channels = groups > 3 ? 1 : draw.one_of<int64_t>({1, 2, 5});
  const int64_t outputs =
      groups > 3 ? 1 : draw.one_of<int64_t>({1, 1, 2, 3, 7, 8, 16, 23, groups == 1 ? 150 : 37});
  const auto height = draw.one_of<int64_t>({1, 1, 2, 3});
  const auto width = draw.one_of<int64_t>({1, 2, 4, 9, groups * outputs > 16 ? 17 : 50});
  const Windows windows{height > 1 ? draw_axis(draw, height, is_transposed) : WindowAxis{},
                        draw_axis(draw, width, is_transposed)};
  const ConvolutionLayer layer{
      random.normal({groups * (is_transposed ? channels : outputs),
                     is_transposed ? outputs : channels, windows[0].taps, windows[1].taps}),
      draw.between(0, 3) > 0 ? random.normal({groups * outputs}) : Tensor(), groups, is_transposed};
  const std::shared_ptr<const PackedConvolution> weights = cpu_backend().pack(layer);
  const int64_t images = draw.between(1, 2);
  const Tensor x = random.normal({16 * images, groups * channels, height, width});
  const Tensor want = convolve(x, weights, windows);
  ASSERT_TRUE(near(slice(want, 0, 0, 2), reference(layer, slice(x, 0, 0, 2), windows), 2e-5));
  const Tensor channels_last = transpose(transpose(x, {0, 2, 3, 1}).contiguous(), {0, 3, 1, 2});
  ASSERT_TRUE(
      same(convolve(slice(channels_last, 0, 0, 1), weights, windows), slice(want, 0, 0, 1)));
  for (const int64_t lanes : {1, 2, 4, 8, 16}) {
    ASSERT_TRUE(gives(draw, *weights->filter(windows), windows, lanes,
                      slice(x, 0, 0, lanes * images), slice(want, 0, 0, lanes * images)));
  }
}

TEST(Contraction, ConvolutionsHaveTheSameBitsInAnyLayout) {
  for_each_instruction_set([] {
    for (uint64_t seed = 0; seed < 250; ++seed) check_convolution(seed);
  });
}

TEST(Int8Convolution, IsNearTheExactOneAndKeepsImagesApart) {
  for_each_instruction_set([] {
    for (uint64_t seed = 0; seed < 12; ++seed) {
      SCOPED_TRACE(seed);
      Dice draw(seed);
      Random random(seed);
      const int64_t height = draw.between(1, 3);
      const int64_t width = draw.between(1, 9);
      const Windows windows{height > 1 ? draw_axis(draw, height, false) : WindowAxis{},
                            draw_axis(draw, width, false)};
      const ConvolutionLayer layer{
          .weight = random.uniform({170, 195, windows[0].taps, windows[1].taps}, -0.1, 0.1),
          .bias = random.normal({170}),
          .precision = Precision::int8};
      const std::shared_ptr<const PackedConvolution> weights = cpu_backend().pack(layer);
      ASSERT_EQ(weights->filter(windows), nullptr);
      const Tensor x = random.normal({5, 195, height, width});
      const Tensor y = convolve(x, weights, windows);
      ASSERT_TRUE(near(y, reference(layer, x, windows), 0.05));
      ASSERT_TRUE(same(convolve(slice(x, 0, 3, 4), weights, windows), slice(y, 0, 3, 4)));
    }
  });
}

TEST(Contraction, TransposedConvolutionWithLongStrides) {
  for_each_instruction_set([] {
    Random random(1);
    for (const WindowAxis& across : {WindowAxis{128, 32, 1, 0, 192}, WindowAxis{90, 40, 1, 7, 150},
                                     WindowAxis{20, 50, 1, -3, 131}}) {
      const ConvolutionLayer layer{random.normal({6, 1, 1, across.taps}), random.normal({1}), 1,
                                   true};
      const Tensor x = random.normal({1, 6, 1, 3});
      const Windows windows{WindowAxis{}, across};
      EXPECT_TRUE(near(convolve(x, cpu_backend().pack(layer), windows),
                       reference(layer, x, windows), 2e-5));
    }
  });
}

TEST(Contraction, GivesTheBitsOfALinearLayerOnAnyThreads) {
  ThreadPool pool(3);
  for_each_instruction_set([&] {
    Dice draw(1);
    Random random(1);
    for (int trial = 0; trial < 100; ++trial) {
      SCOPED_TRACE(trial);
      const auto inputs = draw.one_of<int64_t>({1, 16, 130});
      const int64_t outputs = draw.between(1, draw.one_of<int64_t>({20, 300}));
      const int64_t rows = draw.between(1, 13);
      const auto lanes = draw.one_of<int64_t>({1, 2, 4, 8, 16});
      const auto linear = cpu_backend().pack(random.normal({outputs, inputs}),
                                             random.normal({outputs}), Precision::float32);
      const Tensor x = random.normal({lanes * rows, inputs, 1, 1});
      const Tensor y = Tensor::empty({lanes * rows, outputs, 1, 1});
      linear->run(x, y);
      ASSERT_TRUE(gives(draw, *linear->filter(), {}, lanes, x, y, &pool));
    }
  });
  EXPECT_EQ(cpu_backend().pack(full({2, 2}, 1), {}, Precision::int8)->filter(), nullptr);
}

TEST(Contraction, SkipsTheZerosOfABandedMatrixAsALinearLayerDoes) {
  for_each_instruction_set([] {
    Dice draw(1);
    Random random(1);
    const Tensor distance = abs(reshape(counting({70}), {70, 1}) * 3 - counting({120}));
    const Tensor weight = where(less(distance, 4), random.normal({70, 120}), 0);
    const Tensor bias = random.normal({70});
    const auto linear = cpu_backend().pack(weight, bias, Precision::float32);
    for (const int64_t lanes : {1, 2, 4, 8, 16}) {
      Tensor x = random.normal({lanes * 7, 120, 1, 1});
      const Tensor y = Tensor::empty({lanes * 7, 70, 1, 1});
      linear->run(x, y);
      EXPECT_TRUE(near(reshape(y, {-1, 70}),
                       matmul(reshape(x, {-1, 120}), transpose(weight)) + bias, 1e-5));
      x.mutable_data<float>()[0] = kNaN;
      linear->run(x, y);
      EXPECT_TRUE(
          same(slice(y, 1, 69, 70), broadcast_to(slice(bias, 0, 69, 70), {lanes * 7, 1, 1, 1})));
      EXPECT_TRUE(gives(draw, *linear->filter(), {}, lanes, x, y));
    }
  });
}

Verdict covers(const TileFamily& family, int64_t outputs, int64_t positions, int64_t panel) {
  const Tiling tiling(family, outputs, positions, panel);
  int64_t area = 0;
  for (const auto& [kernel, down, across] : tiling.parts()) {
    area += down.size() * across.size();
    for (int64_t o = down.begin; o < down.end && !family.is_along_outputs; o += kernel->outputs) {
      if (o % panel + kernel->outputs > panel)
        return ::testing::AssertionFailure() << "a tile spans two panels";
    }
  }
  if (area == outputs * positions) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << "the tiles cover " << area;
}

TEST(Contraction, TilesCoverEveryShape) {
  for_each_instruction_set([] {
    for (const TileFamilies& all : {tile_kernels().dense, tile_kernels().depthwise}) {
      const int64_t width = all.along_outputs.width;
      for (int64_t count = 1; count <= 48; ++count) {
        for (int64_t positions = 1; positions <= 48; ++positions) {
          ASSERT_TRUE(covers(all.along_positions, count, positions, width));
          ASSERT_TRUE(covers(all.along_outputs, count * width, positions, width));
        }
      }
    }
  });
}

TEST(Contraction, IsNotOfferedWhereWinogradRuns) {
  Random random(2);
  ConvolutionLayer layer{random.normal({16, 16, 3, 3}, 0, 0.1)};
  const Windows windows{{{3, 1, 1, 1, 12}, {3, 1, 1, 1, 12}}};
  EXPECT_NE(cpu_backend().pack(layer)->filter(windows), nullptr);
  layer.allows_winograd = true;
  const std::shared_ptr<const PackedConvolution> weights = cpu_backend().pack(layer);
  EXPECT_EQ(weights->filter(windows), nullptr);
  const Tensor x = random.normal({1, 16, 12, 12});
  EXPECT_TRUE(near(convolve(x, weights, windows), reference(layer, x, windows), 2e-5));
}

}  // namespace
}  // namespace nestrnn::test
