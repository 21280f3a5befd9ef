// Comparisons, and operators on bools and on bits.
#include <array>
#include <limits>

#include "core/internal/graph_ops.h"
#include "io/src/onnx/operators/elementwise.h"

namespace nestrnn::internal::onnx {
namespace {

Tensor is_nan(const Tensor& x) { return not_equal(x, x); }

NodeFunction is_inf(Node& node) {
  // A sign that is not to be detected is compared with NaN, which equals nothing.
  const auto sought = [&](std::string_view name, double sign) {
    using Limits = std::numeric_limits<double>;
    return node.flag(name, true) ? sign * Limits::infinity() : Limits::quiet_NaN();
  };
  return [low = sought("detect_negative", -1), high = sought("detect_positive", 1)](Call& in) {
    return logical_or(equal(in[0], low), equal(in[0], high));
  };
}

NodeFunction where_node(Node& /*node*/) {
  return [](Call& in) { return where(in[0], in[1], in[2]); };
}

// Integers wrap around, so the other operators on bits follow from `and`.
Tensor bitwise_not(const Tensor& x) { return -1 - x; }

NodeFunction bitwise_and_node(Node& /*node*/) {
  return [](Call& in) { return bitwise_and(in[0], in[1]); };
}

NodeFunction bitwise_or(Node& /*node*/) {
  return [](Call& in) {
    const Tensor both = bitwise_and(in[0], in[1]);
    return in[0] + in[1] - both;
  };
}

NodeFunction bitwise_xor(Node& /*node*/) {
  return [](Call& in) {
    const Tensor both = bitwise_and(in[0], in[1]);
    return in[0] + in[1] - (both + both);
  };
}

NodeFunction bit_shift(Node& node) {
  node.required<std::string>("direction");
  return [is_left = node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT"](Call& in) {
    const Tensor& x = in[0];
    require(is_integer(x.dtype()), "expected integers, got {}", x);
    // To the right, a shift by all bits but one already leaves only the sign.
    const int64_t end = 8 * size_of(x.dtype()) - (is_left ? 0 : 1);
    std::array<int64_t, 65> powers{};
    for (int64_t i = 0; i < end; ++i) powers.at(i) = static_cast<int64_t>(uint64_t{1} << i);
    const Tensor table = cast(Tensor::of<int64_t>(powers, {65}), x.dtype()).to(x.device());
    const Tensor power = gather(table, where(less(in[1], 0), end, minimum(in[1], end)));
    if (is_left) return x * power;
    const Tensor is_negative = less(x, 0);
    const Tensor magnitude = where(is_negative, bitwise_not(x), x);
    const Tensor shifted = where(equal(power, 0), 0, magnitude / maximum(power, 1));
    return where(is_negative, bitwise_not(shifted), shifted);
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"And", chain<logical_and>, 2},
    {"BitShift", bit_shift, 2},
    {"BitwiseAnd", bitwise_and_node, 2},
    {"BitwiseNot", unary<bitwise_not>},
    {"BitwiseOr", bitwise_or, 2},
    {"BitwiseXor", bitwise_xor, 2},
    {"Equal", chain<equal>, 2},
    {"Greater", chain<greater>, 2},
    {"GreaterOrEqual", chain<greater_equal>, 2},
    {"IsInf", is_inf},
    {"IsNaN", unary<is_nan>},
    {"Less", chain<less>, 2},
    {"LessOrEqual", chain<less_equal>, 2},
    {"Not", unary<logical_not>},
    {"Or", chain<logical_or>, 2},
    {"Where", where_node, 3},
    {"Xor", chain<not_equal>, 2},
});

}  // namespace

std::span<const Operator> logic_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
