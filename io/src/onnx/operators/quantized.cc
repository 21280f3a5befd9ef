// To and from quantised values. dtypes/expand_quantized.cc has the operators that are rewritten.
#include "io/src/onnx/operators/quantized.h"

#include <array>

#include "core/internal/graph_ops.h"
#include "io/src/onnx/dtypes/element_types.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

// What a scale or zero point applies to: the whole tensor, one index of an axis, or a block of
// indices.
class Granularity {
 public:
  explicit Granularity(Node& node)
      : axis_(node.integer("axis", 1)), block_(node.integer("block_size", 0)) {
    require(block_ >= 0, "expected a block_size of 0 or more, got {}", block_);
  }

  // A scale or zero point, as float32 in a shape that broadcasts to x.
  Tensor broadcast(const Tensor& given, const Tensor& x) const {
    if (!given.defined()) return given;
    const Tensor values = cast(given, DType::float32);
    if (values.size() == 1) return reshape(values, {});
    const int axis = x.rank() == 1 ? 0 : checked_axis(axis_, x.rank());
    Shape shape = x.shape();
    if (block_ == 0) {
      require(values.shape() == Shape{shape[axis]},
              "expected one scale and zero point, or one for each index of axis {} of {}, got {}",
              axis, to_string(shape), to_string(values.shape()));
      for (int i = 0; i < shape.rank(); ++i) shape[i] = i == axis ? shape[i] : 1;
      return reshape(values, shape);
    }
    shape[axis] = shape[axis] / block_ + (shape[axis] % block_ != 0 ? 1 : 0);
    require(values.shape() == shape, "expected {} scales and zero points for blocks of {}, got {}",
            to_string(shape), block_, to_string(values.shape()));
    return gather(values, (arange(x.shape(axis)) / block_).to(values.device()), axis);
  }

 private:
  int64_t axis_;
  int64_t block_;
};

NodeFunction quantize_linear(Node& node) {
  node.accept("saturate");   // only matters for 8-bit floats
  node.accept("precision");  // the division is in float32
  return [granularity = Granularity(node),
          quantize = Quantizer(node.integer("output_dtype", kUint8Type))](Call& in) {
    const Tensor x = cast(in[0], DType::float32);
    return quantize(x / granularity.broadcast(in[1], x), granularity.broadcast(in[2], x));
  };
}

NodeFunction dequantize_linear(Node& node) {
  const int64_t type = node.integer("output_dtype", 0);
  require(type == 0 || type == kFloat32Type, "expected a floating-point output_dtype");
  return [granularity = Granularity(node)](Call& in) {
    const Tensor x = cast(in[0], DType::float32);
    return (in[2].defined() ? x - granularity.broadcast(in[2], x) : x) *
           granularity.broadcast(in[1], x);
  };
}

NodeFunction dynamic_quantize_linear(Node& /*node*/) {
  return [quantize = Quantizer(kUint8Type)](Call& in) {
    const Tensor x = in[0].size() > 0 ? in[0] : zeros({}, in[0].dtype(), in[0].device());
    const Tensor lowest = minimum(reduce_min(x), 0);
    const Tensor range = maximum(reduce_max(x), 0) - lowest;
    const Tensor scale = where(equal(range, 0), 1, range / 255);  // 1 is ONNX Runtime's choice
    const Tensor zero_point = quantize(-lowest / scale, {});
    in.set(1, {scale});
    in.set(2, {zero_point});
    return quantize(in[0] / scale, zero_point);
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"DequantizeLinear", dequantize_linear, 2, 1},
    {"DynamicQuantizeLinear", dynamic_quantize_linear, 1, 0, 3},
    {"MatMulInteger", matmul_integer, 2, 2},
    {"QLinearMatMul", qlinear_matmul, 8},
    {"QuantizeLinear", quantize_linear, 2, 1},
    {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float, 4, 3},
    {"com.microsoft.MatMulNBits", matmul_nbits, 3, 3},
    {"com.microsoft.QGemm", qgemm, 5, 4},
});

}  // namespace

Quantizer::Quantizer(int64_t type) {
  const ElementType& integers = element_type(type);
  if (!integers.is_narrow_integer() || integers.held_as() != DType::float32)
    fail(ErrorCode::unsupported, "quantising to {} is not supported", integers.name);
  lowest_ = integers.lowest();
  highest_ = integers.highest();
}

Tensor Quantizer::operator()(const Tensor& scaled, const Tensor& zero_point) const {
  const Tensor rounded = math_function(UnaryOp::round, scaled);
  // Adding 0 turns -0 into +0, since integers have no negative zero.
  return clip(zero_point.defined() ? rounded + zero_point : rounded + 0, lowest_, highest_);
}

std::span<const Operator> quantized_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
