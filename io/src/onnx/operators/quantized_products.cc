// Matrix products of quantised values.
#include "io/src/onnx/dtypes/exact_sums.h"
#include "io/src/onnx/dtypes/layer_precision.h"
#include "io/src/onnx/operators/array_ops.h"
#include "io/src/onnx/operators/quantized.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/rnn/layers.h"

namespace nestrnn::internal::onnx {
namespace {

// The longest dot product of quantised values that is always exact in float32.
constexpr int64_t kExactDepth = kMaxExactL1Norm / kMaxQuantizedMagnitude;

Tensor centered(const Tensor& levels, const Tensor& zero_point) {
  if (!zero_point.defined()) return levels;
  return levels - (zero_point.size() == 1 ? reshape(zero_point, {}) : zero_point);
}

// A scale or zero point of the left factor, where a vector has one for each row.
Tensor by_row(const Tensor& x) {
  if (!x.defined() || x.rank() != 1) return x;
  return x.size() == 1 ? reshape(x, {}) : expand_dims(x, 1);
}

// The exact matmul of (a - a_zero_point) and (b - b_zero_point). The inner axis is cut into blocks
// whose float32 sums can't round, and the partial results are added in int32.
class IntegerMatmul {
 public:
  // `b` and `b_zero` are the indices of b and its zero point among the node's inputs.
  IntegerMatmul(const Node& node, size_t b, size_t b_zero, bool transposes_b = false)
      : b_(b), b_zero_(b_zero), transposes_b_(transposes_b) {
    const Tensor levels = node.constant(b);
    if (!node.knows({b, b_zero}) || levels.rank() != 2 || levels.size() == 0) return;
    layers_ = node.packed({levels, node.constant(b_zero)}, transposes_b ? "transposed" : "", [&] {
      return layers_of(transpose(right_factor(levels, node.constant(b_zero))), node.device());
    });
  }

  // `a` has had its zero point subtracted. `dtype` is float32 or int32.
  Tensor operator()(const Tensor& a, const Call& in, DType dtype) const {
    const Tensor b = layers_.empty() ? right_factor(in[b_], in[b_zero_]) : Tensor();
    const int b_axis = transposes_b_ || in[b_].rank() == 1 ? -1 : -2;
    require(a.rank() > 0 && in[b_].rank() > 0 && a.shape(-1) == in[b_].shape(b_axis),
            "can't multiply {} by {}", to_string(a.shape()), to_string(in[b_].shape()));
    const int64_t depth = a.shape(-1);
    const int64_t block_depth = layers_.empty() ? kExactDepth : layers_[0].inputs();
    Tensor total;
    for (int64_t first = 0; first < depth || first == 0; first += block_depth) {
      const int64_t end = std::min(first + block_depth, depth);
      const Tensor left = slice(a, -1, first, end);
      const Tensor part = layers_.empty() ? numpy_matmul(left, slice(b, b_axis_of(b), first, end))
                                          : layers_[first / block_depth](left);
      if (depth <= block_depth) return cast(part, dtype);
      total = total.defined() ? total + cast(part, DType::int32) : cast(part, DType::int32);
    }
    return cast(total, dtype);
  }

 private:
  static int b_axis_of(const Tensor& b) { return b.rank() == 1 ? -1 : -2; }

  Tensor right_factor(const Tensor& levels, const Tensor& zero_point) const {
    return centered(transposes_b_ ? transpose(levels) : levels, zero_point);
  }

  // `weight` is [outputs, inputs].
  static std::vector<Linear> layers_of(const Tensor& weight, Device device) {
    const int64_t depth = weight.shape(1);
    const auto parts_of = [&](int64_t block_depth) {
      std::vector<Tensor> parts;
      for (int64_t first = 0; first < depth; first += block_depth)
        parts.push_back(slice(weight, 1, first, std::min(first + block_depth, depth)));
      return parts;
    };
    const auto is_exact = [](const Tensor& part) {
      return reduce_max(reduce_sum(abs(part), {{1}})).item<float>() <= kMaxExactL1Norm;
    };
    int64_t block_depth = depth;
    while (block_depth > kExactDepth && !std::ranges::all_of(parts_of(block_depth), is_exact))
      block_depth = (block_depth + 1) / 2;
    std::vector<Linear> layers;
    for (const Tensor& part : parts_of(block_depth)) {
      const bool is_int8 = device.is_cpu() && prefers_int8(part);
      layers.emplace_back(part.contiguous().to(device), Tensor(),
                          LinearOptions{is_int8 ? Precision::int8 : Precision::float32});
    }
    return layers;
  }

  size_t b_;
  size_t b_zero_;
  bool transposes_b_;
  std::vector<Linear> layers_;  // if b is a constant matrix
};

// [rows, bytes] as [rows, bytes * 8 / bits], with the low bits of a byte first.
Tensor unpacked(const Tensor& bytes, int64_t bits) {
  const Tensor integers = cast(bytes, DType::int32);
  std::vector<Tensor> fields;
  for (int64_t shift = 0; shift < 8; shift += bits)
    fields.push_back(cast(mod(integers / (1 << shift), 1 << bits), DType::float32));
  return reshape(stack(fields, 2), {bytes.shape(0), -1});
}

}  // namespace

NodeFunction matmul_integer(Node& node) {
  return [product = IntegerMatmul(node, 1, 3)](Call& in) {
    return product(centered(in[0], by_row(in[2])), in, DType::int32);
  };
}

NodeFunction matmul_integer_to_float(Node& node) {
  return [product = IntegerMatmul(node, 1, 5)](Call& in) {
    const Tensor sums = product(centered(in[0], by_row(in[4])), in, DType::float32);
    const Tensor y = sums * (by_row(in[2]) * in[3]);
    return in[6].defined() ? y + in[6] : y;
  };
}

NodeFunction qlinear_matmul(Node& node) {
  return [product = IntegerMatmul(node, 3, 5),
          quantize = Quantizer(node.required<int64_t>("output_dtype"))](Call& in) {
    const Tensor sums = product(centered(in[0], by_row(in[2])), in, DType::float32);
    return quantize(sums * (by_row(in[1]) * in[4] / by_row(in[6])), by_row(in[7]));
  };
}

NodeFunction qgemm(Node& node) {
  std::optional<Quantizer> quantize;
  require(node.has_input(7) == node.has_input(8), "expected y_scale and y_zero_point, or neither");
  const int64_t type = node.integer("output_dtype", 0);
  if (node.has_input(7)) quantize.emplace(type);
  return [quantize, product = IntegerMatmul(node, 3, 5, node.flag("transB")),
          transposes_a = node.flag("transA"), alpha = node.real("alpha", 1)](Call& in) {
    require(in[0].rank() == 2 && in[3].rank() == 2, "expected matrices, got {} and {}",
            to_string(in[0].shape()), to_string(in[3].shape()));
    Tensor sums =
        product(centered(transposes_a ? transpose(in[0]) : in[0], in[2]), in, DType::float32);
    if (in[6].defined()) sums = sums + broadcast_to(cast(in[6], DType::float32), sums.shape());
    const Tensor scale = alpha * in[1] * in[4];
    return quantize ? (*quantize)(sums * (scale / in[7]), in[8]) : sums * scale;
  };
}

NodeFunction matmul_nbits(Node& node) {
  node.accept("accuracy_level");  // only permits a less precise input
  const auto depth = node.required<int64_t>("K");
  const auto outputs = node.required<int64_t>("N");
  const auto block = node.required<int64_t>("block_size");
  const int64_t bits = node.integer("bits", 4);
  if (node.flag("weight_prepacked") || node.has_input(4) || !node.knows({1, 2, 3, 5}) ||
      (bits != 2 && bits != 4 && bits != 8))
    fail(ErrorCode::unsupported,
         "only constant weights of 2, 4 or 8 bits are supported, not prepacked and with no g_idx");
  require(depth > 0 && outputs > 0 && block >= 8, "K, N or block_size is too small");
  const int64_t blocks = (depth - 1) / block + 1;
  const bool is_packed = node.flag("nestrnn.packed_zero_points");
  const auto pack = [&] {
    const auto rows = [&](size_t i) { return reshape(node.constant(i), {outputs, -1}); };
    Tensor zero = full({outputs, blocks}, 1 << (bits - 1));
    if (node.has_input(3))
      zero = is_packed ? slice(unpacked(rows(3), bits), 1, 0, blocks) : rows(3);
    const Tensor levels = reshape(unpacked(rows(1), bits), {outputs, blocks, block});
    const Shape per_block{outputs, blocks, 1};
    const Tensor weight = (levels - reshape(zero, per_block)) * reshape(rows(2), per_block);
    return Linear(slice(reshape(weight, {outputs, -1}), 1, 0, depth).to(node.device()),
                  node.has_input(5) ? node.constant(5).to(node.device()) : Tensor(),
                  {node.precision()});
  };
  const Linear layer =
      node.packed({node.constant(1), node.constant(2), node.constant(3), node.constant(5)},
                  fmt::format("{} {} {} {} {}", depth, outputs, block, bits, is_packed), pack);
  return [layer](Call& in) { return layer(in[0]); };
}

}  // namespace nestrnn::internal::onnx
