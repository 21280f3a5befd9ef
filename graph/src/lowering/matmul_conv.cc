#include <limits>

#include "core/internal/check.h"
#include "core/internal/contraction.h"
#include "core/internal/lanes.h"
#include "graph/src/lowering/lower.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::graph {
namespace {

constexpr double kMultiplyAddsPerCycle = 8;
// Up to this many multiply-adds, one stream's matmul takes less time than packing for `matmul`.
constexpr int64_t kMaxUnpackedMultiplyAdds = 2048;

ImageLayout image_of(const View& view) {
  ImageLayout image{};
  std::ranges::copy(view.shape, image.sizes.begin());
  std::ranges::copy(view.strides, image.strides.begin());
  return image;
}

// For a 1x1 convolution, merges the batch and height into the width, where both layouts allow.
void merge_positions(ContractionShape& shape) {
  for (const int axis : {2, 0}) {
    const auto continues = [&](const ImageLayout& image) {
      return image.sizes[3] == 1 || image.strides[axis] == image.strides[3] * image.sizes[3];
    };
    if (shape.x.sizes[axis] == 1 || !continues(shape.x) || !continues(shape.out)) continue;
    for (ImageLayout* image : {&shape.x, &shape.out}) {
      if (image->sizes[3] == 1) image->strides[3] = image->strides[axis];
      image->sizes[3] *= std::exchange(image->sizes[axis], 1);
    }
  }
  shape.windows = {{{.outputs = shape.x.sizes[2]}, {.outputs = shape.x.sizes[3]}}};
}

ContractionShape shape_for(const View& x, const View& out, const Windows& windows, int64_t lanes) {
  ContractionShape shape{windows, image_of(x), image_of(out), lanes};
  if (windows[0].is_pointwise(x.shape[2]) && windows[1].is_pointwise(x.shape[3]))
    merge_positions(shape);
  return shape;
}

// Emits a contraction of images [N, C, H, W]. It picks the cheapest layouts: x as it is or a
// reordered copy, and any of several for the result, where `preferred` wins a near tie.
View contract(Builder& builder, std::string_view name, const std::shared_ptr<const void>& owner,
              const Filter& filter, View x, const Windows& windows, const Shape& shape,
              const Axes& preferred) {
  const int64_t lanes = builder.lanes();
  const std::array<Axes, 4> orders{preferred, {0, 1, 2, 3}, {1, 0, 2, 3}, {0, 2, 3, 1}};
  const double copy_cycles = 60 + static_cast<double>(x.size()) * (lanes < 16 ? 1.5 : 3);
  double min_cycles = std::numeric_limits<double>::infinity();
  const Axes* x_order = nullptr;
  const Axes* out_order = orders.data();
  for (const Axes* from : {static_cast<const Axes*>(nullptr), &orders[1], &orders[2]}) {
    if (from != nullptr && x.is_dense(*from)) continue;
    const View source = from == nullptr ? x : dense_layout(x.dtype, x.shape, *from);
    for (const Axes& to : orders) {
      const View out = dense_layout(x.dtype, shape, to);
      if (&to != orders.data() && out.is_dense(preferred)) continue;
      const double cycles = Contraction::cycles(filter, shape_for(source, out, windows, lanes)) +
                            (from == nullptr ? 0 : copy_cycles);
      if (cycles > 0.9 * min_cycles) continue;
      min_cycles = cycles;
      x_order = from;
      out_order = &to;
    }
  }

  if (x_order != nullptr) x = copy(builder, x, *x_order);
  View out = builder.allocate(x.dtype, shape, *out_order);
  const ContractionShape chosen = shape_for(x, out, windows, lanes);
  builder.emit(fmt::format("{} from {}", kernel_name(name, out), to_string(x.shape)),
               Contraction::cycles(filter, chosen),
               [owner, contraction = Contraction(filter, chosen), from = builder.address(x),
                to = builder.address(out)](const Context& context) {
                 contraction.run(context.at(from), context.at(to), context.pool);
               });
  return out;
}

// For weights with no Filter: the smaller formats have kernels only for rows.
View linear_on_rows(const primitive::Linear& op, const Site& site) {
  Builder& builder = site.builder;
  const View x = to_rows(builder, site[0]);
  const View y = builder.allocate(DType::float32, site.shape());
  const auto as_matrix = [&](const View& view) {
    const int64_t width = view.shape[-1];
    return TensorRef{builder.address(view),
                     view.dtype,
                     {view.size() / width * builder.lanes(), width},
                     {width, 1},
                     0};
  };
  const auto multiply_adds = static_cast<double>(y.size() * (builder.lanes() + 1) * x.shape[-1]);
  builder.emit(kernel_name("linear on rows", y), multiply_adds / (2 * kMultiplyAddsPerCycle),
               [op, from = as_matrix(x), to = as_matrix(y)](const Context& context) {
                 op.weights->run(from(context), to(context));
               });
  return from_rows(builder, y, site.shape());
}

// The offset of each matrix [..., rows, columns] from the first.
std::vector<int64_t> matrix_offsets(const View& x) { return x.offset_table(x.rank() - 2); }

}  // namespace

View lower(const primitive::Linear& op, const Site& site) {
  const Filter* filter = op.weights->filter();
  if (filter == nullptr) return linear_on_rows(op, site);
  Builder& builder = site.builder;

  // Up to three leading axes become the N, H and W of an image, in their memory order.
  Shape leading;
  for (const int64_t size : site[0].shape.without_axis(-1)) {
    if (size > 1) leading.push_back(size);
  }
  if (leading.rank() > 3) leading = {leading.elements()};
  while (leading.rank() < 3) leading = leading.with_axis(0, 1);
  const View x = reshape(builder, site[0], leading.with_axis(3, site[0].shape[-1]));
  Axes to_image;
  for (const int64_t axis : x.memory_order()) {
    if (axis != 3) to_image.push_back(axis);
  }
  to_image = to_image.with_axis(1, 3);
  Axes from_image = to_image;
  for (int axis = 0; axis < 4; ++axis) from_image[static_cast<int>(to_image[axis])] = axis;

  const View image = x.transposed(to_image);
  Shape shape = image.shape;
  shape[1] = site.shape()[-1];
  const View y = contract(builder, "linear", op.weights, *filter, image,
                          {{{.outputs = shape[2]}, {.outputs = shape[3]}}}, shape, from_image);
  return reshape(builder, y.transposed(from_image), site.shape());
}

View lower(const primitive::Convolution& op, const Site& site) {
  Builder& builder = site.builder;
  if (const Filter* filter = op.weights->filter(op.windows))
    return contract(builder, "convolution", op.weights, *filter, site[0], op.windows, site.shape(),
                    {0, 1, 2, 3});
  // Winograd and int8 kernels take whole images, so the streams are folded into the batch.
  const int64_t lanes = builder.lanes();
  const View x = lanes > 1 ? to_rows(builder, site[0]) : site[0];
  const View y = builder.allocate(DType::float32, site.shape());
  const auto as_images = [&](const View& view) {
    if (lanes == 1) return builder.stream_tensor(view);
    Shape shape = view.shape;
    shape[0] *= lanes;
    return TensorRef{builder.address(view), view.dtype, shape, row_major_strides(shape), 0};
  };
  const auto multiply_adds = static_cast<double>(y.size() * x.shape[1] * (lanes + 1)) *
                             static_cast<double>(op.windows[0].taps * op.windows[1].taps);
  builder.emit(kernel_name("convolution of whole images", y),
               multiply_adds / (4 * kMultiplyAddsPerCycle),
               [op, from = as_images(x), to = as_images(y)](const Context& context) {
                 op.weights->run(from(context), op.windows, to(context));
               });
  return from_rows(builder, y, site.shape());
}

View lower(const primitive::MatMul& /*op*/, const Site& site) {
  Builder& builder = site.builder;
  const int64_t lanes = builder.lanes();
  const Shape& shape = site.shape();
  const auto multiply_adds = static_cast<double>(shape.elements() * site[0].shape[-1]);
  const bool is_small = shape[-2] * shape[-1] * site[0].shape[-1] <= kMaxUnpackedMultiplyAdds;
  if ((lanes == 1 && !is_small) || site.dtype() != DType::float32) {
    const int64_t matrices = shape.elements() / (shape[-2] * shape[-1]);
    return lower_per_stream(
        site, "matmul", "it is in float64",
        multiply_adds / kMultiplyAddsPerCycle + 1000 * static_cast<double>(matrices),
        [](Inputs in) { return matmul(in[0], in[1]); });
  }

  const auto matrices = [&](const View& x) {
    Shape all = shape;
    all[-2] = x.shape[-2];
    all[-1] = x.shape[-1];
    return in_buffer(builder, x).broadcast(all);
  };
  const View a = matrices(site[0]);
  // One stream fills a vector with adjacent columns.
  const bool joins_columns = lanes == 1 && shape[-2] >= 4 && shape[-1] >= 8;
  const View b =
      matrices(joins_columns && site[1].strides[-1] != 1 ? row_major(builder, site[1]) : site[1]);
  const LaneProduct product{shape[-2],     a.shape[-1],   shape[-1],     lanes,
                            a.strides[-2], a.strides[-1], b.strides[-2], b.strides[-1]};
  View out = builder.allocate(DType::float32, shape);
  builder.emit(kernel_name("matmul", out), 1.5 * multiply_adds,
               [product, a_offsets = matrix_offsets(a), b_offsets = matrix_offsets(b),
                left = builder.address(a), right = builder.address(b),
                to = builder.address(out)](const Context& context) {
                 float* next = context.at(to);
                 for (size_t i = 0; i < a_offsets.size(); ++i) {
                   lane_matmul(product, context.at(left) + a_offsets[i] * product.lanes,
                               context.at(right) + b_offsets[i] * product.lanes, next);
                   next += product.rows * product.columns * product.lanes;
                 }
               });
  return out;
}

}  // namespace nestrnn::internal::graph
