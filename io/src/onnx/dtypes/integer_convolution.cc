// Where a sum could exceed 2^24, the weights are split into two base-16 digits, and if need be so
// is the input. Each pair of digits has a convolution of its own, and the results are added in
// int32.
#include "io/src/onnx/dtypes/exact_sums.h"
#include "io/src/onnx/dtypes/passes.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr int64_t kBase = 16;

// The largest L1 norm of one output's weights, after subtracting their zero point.
std::optional<double> max_l1_norm(const Tensor& weight, const Tensor& zero) {
  if (!weight.defined() || !zero.defined() || weight.rank() == 0 || weight.size() == 0 ||
      (zero.size() != 1 && zero.size() != weight.shape(0)))
    return std::nullopt;
  const Tensor centered = reshape(cast(weight, DType::float32), {weight.shape(0), -1}) -
                          reshape(cast(zero, DType::float32), {-1, 1});
  return reduce_max(reduce_sum(abs(centered), {{1}})).item<float>();
}

// The base-16 digits of x, lowest first; or just x, unless `is_split`.
std::vector<std::string> digits_of(const std::string& x, bool is_split, NodeWriter& out) {
  if (!is_split) return {x};
  const std::string base = out.scalar(kBase);
  const std::string high = out.add("Floor", {out.add("Div", {x, base})});
  return {out.add("Sub", {x, out.add("Mul", {high, base})}), high};
}

}  // namespace

std::string write_integer_convolution(const std::array<std::string_view, 4>& x_zero_w_zero,
                                      Attributes attributes, bool as_float, Expansion& graph) {
  const auto& [x, x_zero, w, w_zero] = x_zero_w_zero;
  NodeWriter& out = graph.out;
  const Tensor weight = graph.origins.at(w).constant;
  const std::optional<double> norm =
      max_l1_norm(weight, w_zero.empty() ? zeros({}) : graph.origins.at(w_zero).constant);
  const bool splits_weights = !norm || *norm > kMaxExactL1Norm;
  const bool splits_input =
      !norm || (splits_weights && weight.size() / weight.shape(0) * kBase > kMaxExactL1Norm);

  const std::string one = out.scalar(1);
  const auto inputs = digits_of(out.add("DequantizeLinear", {x, one, x_zero}), splits_input, out);
  const auto weights = digits_of(
      out.add("DequantizeLinear", {w, one, w_zero}, {{"axis", int64_t{0}}}), splits_weights, out);
  attributes[std::string(kExactSums)] = int64_t{1};
  if (!splits_weights && as_float) return out.add("Conv", {inputs[0], weights[0]}, attributes);

  std::string total;
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (size_t j = 0; j < weights.size(); ++j) {
      std::string part = out.cast(out.add("Conv", {inputs[i], weights[j]}, attributes), kInt32Type);
      if (i + j > 0)
        part = out.add("Mul", {part, out.scalar(i + j == 1 ? kBase : kBase * kBase, DType::int32)});
      total = total.empty() ? part : out.add("Add", {total, part});
    }
  }
  return as_float ? out.cast(total, kFloat32Type) : total;
}

}  // namespace nestrnn::internal::onnx
