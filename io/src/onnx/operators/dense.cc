// Products, and the normalisations that come between them.
#include <array>

#include "io/src/onnx/node.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/rnn/layers.h"

namespace nestrnn::internal::onnx {
namespace {

bool is_matrix(const Tensor& x) { return x.defined() && x.rank() == 2 && is_floating(x.dtype()); }

// NumPy's rule for vectors. Integers are exact in float64 up to 2^53.
Tensor multiply(const Tensor& a, const Tensor& b) {
  if (a.rank() == 1) return squeeze(multiply(expand_dims(a, 0), b), b.rank() == 1 ? -1 : -2);
  if (b.rank() == 1) return squeeze(multiply(a, expand_dims(b, 1)), -1);
  if (!is_integer(a.dtype()) || a.dtype() != b.dtype()) return matmul(a, b);
  return cast(matmul(cast(a, DType::float64), cast(b, DType::float64)), a.dtype());
}

// `weight` is [outputs, inputs] if it `is_transposed`, and else [inputs, outputs].
Linear layer_of(const Node& node, const Tensor& weight, bool is_transposed,
                const Tensor& bias = {}) {
  return node.packed({weight, bias}, is_transposed ? "transposed" : "", [&] {
    return Linear((is_transposed ? weight : transpose(weight)).to(node.device()),
                  bias.defined() ? bias.to(node.device()) : bias, {node.precision()});
  });
}

NodeFunction product(Node& node) {
  if (!is_matrix(node.constant(1))) return [](Call& in) { return multiply(in[0], in[1]); };
  return [layer = layer_of(node, node.constant(1), false)](Call& in) { return layer(in[0]); };
}

NodeFunction general_product(Node& node) {
  const float alpha = node.real("alpha", 1);
  const float beta = node.real("beta", 1);
  const bool flips_a = node.flag("transA");
  const bool flips_b = node.flag("transB");
  std::optional<Linear> layer;
  if (const Tensor b = node.constant(1); is_matrix(b)) {
    const Tensor c = node.constant(2);
    const bool is_bias =
        c.defined() && c.shape() == Shape{b.shape(flips_b ? 0 : 1)} && alpha == 1 && beta == 1;
    layer = layer_of(node, b, flips_b, is_bias ? c : Tensor());
  }
  return [=](Call& in) {
    require(in[0].rank() == 2 && in[1].rank() == 2, "expected matrices, got {} and {}", in[0],
            in[1]);
    const Tensor a = flips_a ? transpose(in[0]) : in[0];
    Tensor y = layer ? (*layer)(a) : multiply(a, flips_b ? transpose(in[1]) : in[1]);
    if (alpha != 1) y = y * alpha;
    if (!in[2].defined() || beta == 0 || (layer && layer->bias().defined())) return y;
    return y + broadcast_to(beta != 1 ? in[2] * beta : in[2], y.shape());
  };
}

// With the axes from `axis` on as one.
Tensor merged_from(const Tensor& x, int axis) {
  if (axis == x.rank() - 1) return x;
  const std::span sizes(x.shape().begin(), x.shape().end());
  return reshape(x,
                 Shape(sizes.first(axis)).with_axis(axis, Shape(sizes.subspan(axis)).elements()));
}

template <Tensor (*kFunction)(const Tensor&, int)>
NodeFunction normalize(Node& node) {
  const bool merges = node.opset() < 13;
  return [=, given = node.integer("axis", merges ? 1 : -1)](Call& in) {
    const int axis = checked_axis(given, in[0].rank());
    return merges ? reshape(kFunction(merged_from(in[0], axis), -1), in[0].shape())
                  : kFunction(in[0], axis);
  };
}

NodeFunction normalize_layer(Node& node) {
  node.accept("stash_type");  // the statistics are always at least float32
  return [given = node.integer("axis", -1), epsilon = node.real("epsilon", 1e-5F)](Call& in) {
    const Tensor& x = in[0];
    const int axis = checked_axis(given, x.rank());
    const Tensor rows = merged_from(x, axis);
    if (in.wants(1) || in.wants(2)) {
      Shape shape = x.shape();
      std::fill(shape.begin() + axis, shape.end(), 1);
      const Tensor mean = reduce_mean(rows, {{-1}, true});
      const Tensor variance = reduce_mean((rows - mean) * (rows - mean), {{-1}});
      in.set(1, {cast(reshape(mean, shape), DType::float32)});
      in.set(2, {cast(reshape(1 / sqrt(variance + epsilon), shape), DType::float32)});
    }
    const Shape plain{x.shape(-1)};
    if (rows.is(x) && in[1].shape() == plain && (!in[2].defined() || in[2].shape() == plain))
      return layer_norm(x, {in[1], in[2], epsilon});
    const Tensor y = reshape(layer_norm(rows, {.epsilon = epsilon}), x.shape()) * in[1];
    return in[2].defined() ? y + in[2] : y;
  };
}

struct Line {
  Tensor slope;
  Tensor offset;
};

// `at` gives the node's inputs.
template <class At>
Line line_from(const At& at, float epsilon) {
  const Tensor slope = at(1) / sqrt(at(4) + epsilon);
  return {slope, at(2) - at(3) * slope};
}

NodeFunction normalize_batch(Node& node) {
  node.accept("momentum");
  if (node.flag("training_mode") || node.output_count() > 1)
    fail(ErrorCode::unsupported, "training_mode is not supported");
  const float epsilon = node.real("epsilon", 1e-5F);
  std::optional<Line> known;
  if (node.knows({1, 2, 3, 4}))
    known = line_from([&](size_t i) { return node.constant(i).to(node.device()); }, epsilon);
  return [=](Call& in) {
    const Line line = known ? *known : line_from([&](size_t i) { return in[i]; }, epsilon);
    Shape channels{in[0].rank() > 1 ? in[0].shape(1) : 1};
    while (channels.rank() < in[0].rank() - 1) channels.push_back(1);
    return in[0] * reshape(line.slope, channels) + reshape(line.offset, channels);
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNormalization", normalize_batch, 5, 0, 5},
    {"Gemm", general_product, 2, 1},
    {"LayerNormalization", normalize_layer, 2, 1, 3},
    {"LogSoftmax", normalize<log_softmax>},
    {"MatMul", product, 2},
    {"Softmax", normalize<softmax>},
});

}  // namespace

std::span<const Operator> dense_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
