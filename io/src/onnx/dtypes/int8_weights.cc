#include "io/src/onnx/dtypes/int8_weights.h"

#include "core/internal/int8_grid.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::internal::onnx {
namespace {

// Below this, rounding the input and the layout by rows cost a batch more than one stream gains.
constexpr int64_t kFewestWeights = 64 << 10;

// The kernels round each row of input, to 13 bits at this many inputs and to 16 up to 516.
constexpr int64_t kMostInputs = 4096;

// With the inputs of an output along the last axis.
bool is_held_exactly(const Tensor& weight) {
  if (weight.dtype() != DType::float32 || weight.size() == 0 || weight.shape(-1) > kMostInputs)
    return false;
  const Tensor rows = weight.contiguous();
  const auto depth = static_cast<size_t>(rows.shape(-1));
  for (std::span<const float> rest = rows.data<float>(); !rest.empty();
       rest = rest.subspan(depth)) {
    if (!find_int8_grid(rest.first(depth))) return false;
  }
  return true;
}

}  // namespace

bool prefers_int8(const Tensor& weight) {
  return weight.size() >= kFewestWeights && is_held_exactly(weight);
}

bool prefers_int8(const NodeProto& node, std::span<const Source> inputs, SharedWeights& weights) {
  const bool is_dense = node.op == "MatMul" || node.op == "Gemm";
  if (!is_dense && !node.is_recurrent()) return false;
  std::vector<Tensor> matrices{inputs[1].constant.tensor};
  if (!is_dense) matrices.push_back(inputs[2].constant.tensor);
  int64_t count = 0;
  for (const Tensor& matrix : matrices) {
    if (!matrix.defined() || matrix.rank() != (is_dense ? 2 : 3)) return false;
    count += matrix.shape(-2) * matrix.shape(-1);
  }
  if (count < kFewestWeights) return false;
  const bool by_columns = is_dense && node.attribute_or<int64_t>("transB", 0) == 0;
  return weights.packed(matrices, by_columns ? "int8 by columns" : "int8 by rows", [&] {
    return std::ranges::all_of(matrices, [&](const Tensor& matrix) {
      return is_held_exactly(by_columns ? transpose(matrix) : matrix);
    });
  });
}

}  // namespace nestrnn::internal::onnx
