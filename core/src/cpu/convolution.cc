// Convolution as a product of the weights and the windows' taps. The longer side goes along the
// vectors: the places of a large image, or else the output channels.
#include <algorithm>
#include <cstring>
#include <optional>

#include "core/internal/check.h"
#include "core/internal/packed.h"
#include "core/internal/tensor_access.h"
#include "core/internal/windows.h"
#include "core/src/cpu/packed_matrix.h"
#include "core/src/cpu/winograd.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

constexpr int64_t kFewPlaces = 16;
constexpr int64_t kOutputsAtOnce = 6;
constexpr int64_t kPiece = 16;             // floats that are copied at once, needed or not
constexpr int64_t kPanelFloats = 4 << 10;  // so that a block of taps stays in the first-level cache

// Where things lie in one padded image, in elements. Tap k of place p is at taps[k] + places[p].
struct Offsets {
  Offsets(const Windows& windows, int64_t channels)
      : tap_storage(Tensor::empty({channels, windows[0].taps, windows[1].taps}, DType::int64)),
        place_storage(Tensor::empty({windows[0].outputs, windows[1].outputs}, DType::int64)),
        taps(tap_storage.mutable_data<int64_t>()),
        places(place_storage.mutable_data<int64_t>()) {
    const auto& [down, across] = windows;
    const int64_t width = across.reach();
    const int64_t plane = down.reach() * width;
    const int64_t in_a_window = down.taps * across.taps;
    for (int64_t i = 0, k = 0; i < down.taps; ++i) {
      for (int64_t j = 0; j < across.taps; ++j)
        taps[k++] = i * down.dilation * width + j * across.dilation;
    }
    for (int64_t k = in_a_window; k < std::ssize(taps); ++k)
      taps[k] = taps[k - in_a_window] + plane;
    for (int64_t i = 0, p = 0; i < down.outputs; ++i) {
      for (int64_t j = 0; j < across.outputs; ++j)
        places[p++] = i * down.stride * width + j * across.stride;
    }
  }

  Tensor tap_storage;
  Tensor place_storage;
  std::span<int64_t> taps;
  std::span<int64_t> places;
};

// Fills a row of `panel` for each tap. Neighbouring places move as whole pieces, whose excess lands
// where a later piece or row goes.
void fill_panel(const float* image, std::span<const int64_t> taps, std::span<const int64_t> places,
                Rows<float> panel) {
  struct Piece {
    int64_t from, to;
  };
  std::array<Piece, 2 * kPiece> pieces;
  size_t count = 0;
  for (int64_t p = 0; p < std::ssize(places); ++p) {
    const bool continues =
        p > 0 && places[p] == places[p - 1] + 1 && p - pieces[count - 1].to < kPiece;
    if (!continues) pieces[count++] = {places[p], p};
  }
  if (count == 1) {
    for (int64_t k = 0; const int64_t tap : taps)
      std::memcpy(panel[k++], image + places[0] + tap, kPiece * sizeof(float));
    return;
  }
  for (int64_t k = 0; const int64_t tap : taps) {
    float* row = panel[k++];
    if (count * 2 > places.size()) {
      for (const int64_t place : places) *row++ = image[tap + place];
    } else {
      for (const Piece piece : std::span(pieces.data(), count))
        std::memcpy(row + piece.to, image + tap + piece.from, kPiece * sizeof(float));
    }
  }
}

class CpuConvolution final : public Convolution {
 public:
  CpuConvolution(const Tensor& weight, const Tensor& bias, int64_t groups)
      : groups_(groups), channels_(weight.shape(1)), outputs_(weight.shape(0) / groups) {
    const Tensor matrix = reshape(weight, {weight.shape(0), -1});
    const Tensor start = bias.defined() ? bias : zeros({weight.shape(0)});
    rows_ = concat({expand_dims(start, 1), matrix}, 1);
    if (groups == 1) packed_.emplace(kernel_, matrix, start);
    if (groups == 1 && Winograd::suits(weight.shape())) winograd_.emplace(weight, start);
  }

  Tensor operator()(const Tensor& x, const Windows& windows) const override {
    const TensorSpec expected({kUnknown, groups_ * channels_, kUnknown, kUnknown});
    require(expected.accepts(x) && x.device().is_cpu(),
            "expected float32 with {} channels on the CPU, got {} with {}", groups_ * channels_,
            x.dtype(), x.shape(1));
    const Tensor out =
        Tensor::empty({x.shape(0), groups_ * outputs_, windows[0].outputs, windows[1].outputs});
    if (out.size() == 0) return out;
    if (winograd_ && Winograd::suits(windows)) {
      winograd_->run(x, windows, out);
      return out;
    }
    const Tensor padded = reached_by(windows, x, 0, kPiece);
    const Offsets offsets(windows, channels_);
    if (packed_ && std::ssize(offsets.places) < kFewPlaces) {
      along_channels(*packed_, padded, offsets, out);
    } else {
      along_places(padded, offsets, out);
    }
    return out;
  }

 private:
  void along_channels(const PackedMatrix& weights, const Tensor& x, const Offsets& offsets,
                      const Tensor& out) const {
    const int64_t places = std::ssize(offsets.places);
    const int64_t depth = std::ssize(offsets.taps);
    const int64_t images_at_once = std::min(x.shape(0), kRowBlock / places);
    const Tensor gathered = Tensor::empty({images_at_once * places, depth});
    const Tensor products = Tensor::empty({images_at_once * places, weights.padded_outputs()});
    const Rows<float> sums{raw<float>(products), weights.padded_outputs()};
    auto* result = raw<float>(out);
    for (int64_t first = 0; first < x.shape(0); first += images_at_once) {
      const int64_t images = std::min(images_at_once, x.shape(0) - first);
      auto* next = raw<float>(gathered);
      for (int64_t n = first; n < first + images; ++n) {
        for (const int64_t place : offsets.places) {
          const float* window = raw<float>(x) + n * x.strides()[0] + place;
          for (const int64_t tap : offsets.taps) *next++ = window[tap];
        }
      }
      weights.multiply(images * places, {raw<float>(gathered), depth}, sums);
      for (int64_t n = 0; n < images; ++n, result += outputs_ * places) {
        for (int64_t p = 0; p < places; ++p) {
          const float* row = sums[n * places + p];
          for (int64_t c = 0; c < outputs_; ++c) result[c * places + p] = row[c];
        }
      }
    }
  }

  // The first row of each panel is ones, which the bias multiplies.
  void along_places(const Tensor& x, const Offsets& offsets, const Tensor& out) const {
    const int64_t width = kernel_.panel_width;
    const int64_t places = std::ssize(offsets.places);
    const int64_t depth = rows_.shape(1);
    const int64_t panel_stride = depth * width + kPiece;
    const int64_t block =
        std::clamp<int64_t>(kPanelFloats / panel_stride, 1, ceil_div(places, width)) * width;
    const Tensor taps = full({block / width, panel_stride}, 1);
    const Tensor spare = Tensor::empty({outputs_, block});
    for (int64_t image = 0; image < x.shape(0) * groups_; ++image) {
      const float* in = raw<float>(x) + image * channels_ * x.strides()[1];
      const Rows<const float> weights{raw<float>(rows_) + image % groups_ * outputs_ * depth,
                                      depth};
      const Rows<float> result{raw<float>(out) + image * outputs_ * places, places};
      for (int64_t first = 0; first < places; first += block) {
        const int64_t count = std::min(block, places - first);
        for (int64_t p = 0; p < count; p += width) {
          fill_panel(in, offsets.taps,
                     offsets.places.subspan(first + p, std::min(width, count - p)),
                     {raw<float>(taps) + p / width * panel_stride + width, width});
        }
        const bool is_whole = count % width == 0;
        const Rows<float> to =
            is_whole ? result.from(0, first) : Rows<float>{raw<float>(spare), block};
        // A tile of outputs at a time, so that the results go out as a few long runs.
        const Panels panels{raw<float>(taps), depth, ceil_div(count, width), panel_stride, width};
        const int64_t tiles = ceil_div(outputs_, kOutputsAtOnce);
        for (int64_t tile = 0, c = 0; tile < tiles; ++tile) {
          const int64_t end = outputs_ * (tile + 1) / tiles;
          kernel_.multiply({end - c, weights.from(c), panels, {}, to.from(c)});
          c = end;
        }
        for (int64_t c = 0; c < outputs_ && !is_whole; ++c)
          std::copy_n(to[c], count, result[c] + first);
      }
    }
  }

  GemmKernel kernel_ = gemm_kernel();
  int64_t groups_;
  int64_t channels_;  // in each group
  int64_t outputs_;   // likewise
  Tensor rows_;       // each output's bias, and then its weights
  std::optional<PackedMatrix> packed_;
  std::optional<Winograd> winograd_;
};

}  // namespace

std::shared_ptr<const Convolution> make_convolution(const Tensor& weight, const Tensor& bias,
                                                    int64_t groups) {
  return std::make_shared<CpuConvolution>(weight, bias, groups);
}

}  // namespace nestrnn::internal
