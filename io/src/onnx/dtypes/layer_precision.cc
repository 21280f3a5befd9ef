#include "io/src/onnx/dtypes/layer_precision.h"

#include "core/internal/int8_grid.h"
#include "io/src/onnx/dtypes/exact_sums.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// Below this, rounding the input and the layout by rows cost a batch more than one stream gains.
constexpr int64_t kFewestWeights = 64 << 10;

// The kernels round each row of input, to 13 bits at this many inputs and to 16 up to 516.
constexpr int64_t kMostInputs = 4096;

// A smaller layer stays in the cache as it is, and float32 has faster kernels for it.
constexpr int64_t kFewestWeightsToRound = 16 << 10;

// An output's largest weight over their root mean square, on average. Trained layers have 3 to 5,
// unless their inputs differ widely in size, as the bins of a spectrum do.
constexpr float kLargestCrestFactor = 6;

// A layer's matrices, with the inputs of an output along the last axis. None for another node, or
// for weights that are not known at load.
struct Matrices {
  Matrices(const NodeProto& node, std::span<const Source> inputs) {
    const bool is_dense = node.op == "MatMul" || node.op == "Gemm";
    if (!is_dense && !node.is_recurrent() && node.op != "Conv") return;
    by_columns = is_dense && node.attribute_or<int64_t>("transB", 0) == 0;
    for (const Source& input : inputs.subspan(1, node.is_recurrent() ? 2 : 1)) {
      const Tensor& weight = input.constant.tensor;
      if (!weight.defined() || weight.dtype() != DType::float32 || weight.size() == 0 ||
          (is_dense ? weight.rank() != 2 : weight.rank() < 3)) {
        given.clear();
        return;
      }
      given.push_back(weight);
      count += weight.size() / (node.is_recurrent() ? weight.shape(0) : 1);
    }
    is_convolution = node.op == "Conv";
  }

  // Whether each passes `test`, which is done once for weights that several nodes share.
  bool all(SharedWeights& weights, std::string_view name, bool (*test)(const Tensor&)) const {
    return weights.packed(given, fmt::format("{} {} {}", name, by_columns, is_convolution), [&] {
      return std::ranges::all_of(given, [&](const Tensor& weight) {
        if (is_convolution) return test(reshape(weight, {weight.shape(0), -1}));
        return test(by_columns ? transpose(weight) : weight);
      });
    });
  }

  std::vector<Tensor> given;
  int64_t count = 0;  // of the weights of one direction
  bool by_columns = false;
  bool is_convolution = false;
};

// NaN passes, so that packing refuses it.
bool has_even_sizes(const Tensor& weight) {
  const Tensor typical = sqrt(reduce_mean(weight * weight, {.axes = {-1}}));
  const Tensor crest = reduce_max(abs(weight), {.axes = {-1}}) / maximum(typical, 1e-30);
  return !(reduce_mean(crest).item<float>() > kLargestCrestFactor);
}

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
  const Matrices matrices(node, inputs);
  return !matrices.given.empty() && !matrices.is_convolution && matrices.count >= kFewestWeights &&
         matrices.all(weights, "on a grid", is_held_exactly);
}

Precision precision_for(const NodeProto& node, std::span<const Source> inputs, Precision asked,
                        SharedWeights& weights) {
  const Matrices matrices(node, inputs);
  if (matrices.given.empty()) return asked;
  if (matrices.count < kFewestWeightsToRound || node.attributes.contains(kExactSums))
    return Precision::float32;
  const bool fits = asked != Precision::int8 || matrices.all(weights, "even", has_even_sizes) ||
                    matrices.all(weights, "on a grid", is_held_exactly);
  return fits ? asked : Precision::float32;
}

}  // namespace nestrnn::internal::onnx
