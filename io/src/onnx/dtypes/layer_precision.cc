#include "io/src/onnx/dtypes/layer_precision.h"

#include "core/internal/int8_grid.h"
#include "io/src/onnx/dtypes/exact_sums.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// With fewer weights, quantising the input and using a row layout cost a batch more than int8 saves
// a single stream.
constexpr int64_t kMinWeightsForInt8 = 64 << 10;

// The int8 kernels quantise each row of input: to 16 bits for up to 516 inputs, down to 13 bits at
// this limit.
constexpr int64_t kMaxInt8Inputs = 4096;

// A smaller layer stays in the cache as it is, and float32 has faster kernels for it.
constexpr int64_t kMinWeightsToRound = 16 << 10;

// The crest factor is an output's largest weight over the root mean square of its weights, averaged
// over the outputs. Trained layers have 3 to 5, unless their inputs differ widely in magnitude, as
// the bins of a spectrum do.
constexpr float kMaxCrestFactor = 6;

// A layer's weight matrices. `given` is empty for any other node, or for weights that are not known
// at load.
struct Matrices {
  Matrices(const NodeProto& node, std::span<const Source> inputs) {
    const bool is_dense = node.op == "MatMul" || node.op == "Gemm";
    if (!is_dense && !node.is_recurrent() && node.op != "Conv") return;
    is_transposed = is_dense && node.attribute_or<int64_t>("transB", 0) == 0;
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

  // Whether each matrix passes `test`, which sees an output's inputs along the last axis. The
  // result is cached for weights that several nodes share.
  bool all(SharedWeights& weights, std::string_view name, bool (*test)(const Tensor&)) const {
    return weights.packed(given, fmt::format("{} {} {}", name, is_transposed, is_convolution), [&] {
      return std::ranges::all_of(given, [&](const Tensor& weight) {
        if (is_convolution) return test(reshape(weight, {weight.shape(0), -1}));
        return test(is_transposed ? transpose(weight) : weight);
      });
    });
  }

  std::vector<Tensor> given;
  int64_t count = 0;  // of the weights of one direction
  bool is_transposed = false;
  bool is_convolution = false;
};

// Whether the crest factor suits int8. NaN passes, so that packing refuses it.
bool has_low_crest_factor(const Tensor& weight) {
  const Tensor rms = sqrt(reduce_mean(weight * weight, {.axes = {-1}}));
  const Tensor crest = reduce_max(abs(weight), {.axes = {-1}}) / maximum(rms, 1e-30);
  return !(reduce_mean(crest).item<float>() > kMaxCrestFactor);
}

// Whether the int8 kernels hold these weights exactly. An output's inputs lie along the last axis.
bool is_held_exactly(const Tensor& weight) {
  if (weight.dtype() != DType::float32 || weight.size() == 0 || weight.shape(-1) > kMaxInt8Inputs)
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
  return weight.size() >= kMinWeightsForInt8 && is_held_exactly(weight);
}

bool prefers_int8(const NodeProto& node, std::span<const Source> inputs, SharedWeights& weights) {
  const Matrices matrices(node, inputs);
  return !matrices.given.empty() && !matrices.is_convolution &&
         matrices.count >= kMinWeightsForInt8 &&
         matrices.all(weights, "on a grid", is_held_exactly);
}

Precision precision_for(const NodeProto& node, std::span<const Source> inputs, Precision asked,
                        SharedWeights& weights) {
  const Matrices matrices(node, inputs);
  if (matrices.given.empty()) return asked;
  if (matrices.count < kMinWeightsToRound || node.attributes.contains(kExactSums))
    return Precision::float32;
  const bool fits = asked != Precision::int8 ||
                    matrices.all(weights, "even", has_low_crest_factor) ||
                    matrices.all(weights, "on a grid", is_held_exactly);
  return fits ? asked : Precision::float32;
}

}  // namespace nestrnn::internal::onnx
