// MatMul, Gemm and Einsum.
#include <array>

#include "core/internal/graph_ops.h"
#include "core/internal/row_ops.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/rnn/layers.h"

namespace nestrnn::internal::onnx {
namespace {

bool is_matrix(const Tensor& x) { return x.defined() && x.rank() == 2 && is_floating(x.dtype()); }

// Integers are multiplied as float64, in which they are exact up to 2^53.
Tensor matmul_any_dtype(const Tensor& a, const Tensor& b) {
  if (!is_integer(a.dtype()) || a.dtype() != b.dtype()) return numpy_matmul(a, b);
  return cast(numpy_matmul(cast(a, DType::float64), cast(b, DType::float64)), a.dtype());
}

// `weight` is [outputs, inputs] if it `is_transposed`, and else [inputs, outputs].
Linear packed_linear(const Node& node, const Tensor& weight, bool is_transposed,
                     const Tensor& bias = {}) {
  return node.packed({weight, bias}, is_transposed ? "transposed" : "", [&] {
    return Linear((is_transposed ? weight : transpose(weight)).to(node.device()),
                  bias.defined() ? bias.to(node.device()) : bias, {node.precision()});
  });
}

NodeFunction matmul_node(Node& node) {
  if (!is_matrix(node.constant(1))) return [](Call& in) { return matmul_any_dtype(in[0], in[1]); };
  node.has_packed(1);
  return [layer = packed_linear(node, node.constant(1), false)](Call& in) { return layer(in[0]); };
}

NodeFunction gemm(Node& node) {
  const float alpha = node.real("alpha", 1);
  const float beta = node.real("beta", 1);
  const bool transposes_a = node.flag("transA");
  const bool transposes_b = node.flag("transB");
  std::optional<Linear> layer;
  if (const Tensor b = node.constant(1); is_matrix(b)) {
    const Tensor c = node.constant(2);
    const bool is_bias =
        c.defined() && c.shape() == Shape{b.shape(transposes_b ? 0 : 1)} && alpha == 1 && beta == 1;
    layer = packed_linear(node, b, transposes_b, is_bias ? c : Tensor());
    node.has_packed(1);
  }
  return [=](Call& in) {
    require(in[0].rank() > 0 && in[1].rank() == 2, "expected matrices, got {} and {}", in[0],
            in[1]);
    const Tensor a = transposes_a && in[0].rank() > 1 ? swap_axes(in[0], -1, -2) : in[0];
    Tensor y = layer ? (*layer)(a) : matmul_any_dtype(a, transposes_b ? transpose(in[1]) : in[1]);
    if (alpha != 1) y = y * alpha;
    if (!in[2].defined() || beta == 0 || (layer && layer->bias().defined())) return y;
    return y + broadcast_to(beta != 1 ? in[2] * beta : in[2], y.shape());
  };
}

NodeFunction einsum_node(Node& node) {
  const auto equation = node.required<std::string>("equation");
  const size_t count = count_einsum_operands(equation);
  require(count == node.input_count(), "the equation has {} operands, not {}", count,
          node.input_count());
  return [=](Call& in) {
    std::vector<Tensor> operands(count);
    for (size_t i = 0; i < count; ++i) operands[i] = in[i];
    return einsum(equation, operands);
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Einsum", einsum_node, 1, kMany},
    {"Gemm", gemm, 2, 1},
    {"MatMul", matmul_node, 2},
});

}  // namespace

std::span<const Operator> dense_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
