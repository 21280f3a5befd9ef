// Operators that scan along an axis with a state, other than LSTM, GRU and RNN. Each takes one step
// at a time, so a chunk that starts from the previous state gives the same bits as the whole
// sequence.
#include <array>
#include <cmath>

#include "core/internal/graph_ops.h"
#include "core/internal/row_ops.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

Tensor multiply(const Tensor& a, const Tensor& b) { return a * b; }

// The difference of equal infinities would be NaN, so equal values get a difference of 0.
Tensor log_add_exp(const Tensor& a, const Tensor& b) {
  return maximum(a, b) + softplus(where(equal(a, b), 0, -abs(a - b)));
}

template <Tensor (*kCombine)(const Tensor&, const Tensor&)>
Tensor accumulate(const Tensor& x, int axis, Frame& frame) {
  if (x.size() == 0) return x;
  std::vector<Tensor> totals{strided_slice(x, axis, 0)};
  for (int64_t i = 1; i < x.shape(axis); ++i) {
    count_unrolled(frame, 2);
    totals.push_back(kCombine(totals.back(), strided_slice(x, axis, i)));
  }
  return concat(totals, axis);
}

NodeFunction cumulative(Node& node, bool is_sum) {
  return
      [is_sum, is_exclusive = node.flag("exclusive"), is_reverse = node.flag("reverse")](Call& in) {
        const int axis = checked_axis(only_integer(in[1]), in[0].rank());
        const Tensor x = is_reverse ? flip(in[0], axis) : in[0];
        Tensor y = is_sum ? cumsum(x, axis) : accumulate<multiply>(x, axis, in.frame());
        if (is_exclusive) y = pad(y, axis, 1, -1, is_sum ? 0 : 1);
        return is_reverse ? flip(y, axis) : y;
      };
}

NodeFunction cum_sum(Node& node) { return cumulative(node, /*is_sum=*/true); }
NodeFunction cum_prod(Node& node) { return cumulative(node, /*is_sum=*/false); }

NodeFunction log_cum_sum_exp(Node& node) {
  return [axis = node.integer("axis", 0)](Call& in) {
    return accumulate<log_add_exp>(in[0], checked_axis(axis, in[0].rank()), in.frame());
  };
}

NodeFunction causal_conv_with_state(Node& node) {
  const int64_t dilation = node.integer("dilation", 1);
  require(dilation >= 1 && dilation <= 1 << 30, "dilation has the value {}", dilation);
  return [=, is_linear = node.choice("activation", {"none", "silu", "swish"}) == "none"](Call& in) {
    const Tensor& x = in[0];
    const Tensor& weight = in[1];
    require(x.rank() == 3 && weight.rank() == 3 && weight.shape(0) == x.shape(1) &&
                weight.shape(1) == 1 && weight.shape(2) > 0,
            "expected [B, C, L] and weights [C, 1, K], got {} and {}", x, weight);
    const Shape past{x.shape(0), x.shape(1), Shape{weight.shape(2) - 1, dilation}.elements()};
    require(!in[3].defined() || in[3].shape() == past, "past_state: expected the shape {}, got {}",
            past, in[3]);
    const Tensor all = in[3].defined() ? concat({in[3], x}, 2) : pad(x, 2, past[2], 0);
    in.set(1, {slice(all, 2, x.shape(2), all.shape(2))});
    Tensor y;
    for (int64_t tap = 0; tap < weight.shape(2); ++tap) {
      count_unrolled(in.frame(), 2);
      const Tensor term =
          slice(all, 2, tap * dilation, tap * dilation + x.shape(2)) * index_along(weight, 2, tap);
      y = tap == 0 ? term : y + term;
    }
    if (in[2].defined()) y = y + reshape(in[2], {x.shape(1), 1});
    return is_linear ? y : silu(y);
  };
}

class LinearAttention {
 public:
  explicit LinearAttention(Node& node)
      : query_heads_(node.required<int64_t>("q_num_heads")),
        key_heads_(node.required<int64_t>("kv_num_heads")),
        heads_(node.integer("v_num_heads", 0)),
        scale_(node.real("scale", 0)) {
    node.accept("chunk_size");
    const std::string_view rule =
        node.choice("update_rule", {"gated_delta", "linear", "gated", "delta"});
    require(rule.starts_with("gated") == node.has_input(decay) &&
                rule.ends_with("delta") == node.has_input(beta),
            "the update_rule '{}' takes decay if it is gated and beta if it is a delta rule", rule);
    require(query_heads_ > 0 && key_heads_ > 0 && query_heads_ % key_heads_ == 0 && heads_ >= 0 &&
                heads_ % key_heads_ == 0 && (heads_ == 0 || query_heads_ == key_heads_),
            "{}, {} and {} heads of queries, keys and values don't fit", query_heads_, key_heads_,
            heads_);
    if (heads_ == 0) heads_ = key_heads_;
  }

  Tensor operator()(Call& in) const {
    const Tensor q = repeat(split_heads(in[query], query_heads_), 2, heads_ / key_heads_);
    const Tensor k = repeat(split_heads(in[key], key_heads_), 2, heads_ / key_heads_);
    const Tensor v = split_heads(in[value], heads_);
    const Shape shape{q.shape(0), heads_, q.shape(3), v.shape(3)};
    check(in, shape);
    const int64_t steps = q.shape(1);
    const auto at = [](const Tensor& x, int64_t t) { return index_along(x, 1, t); };
    const Tensor retention = in[decay].defined() ? exp(split_heads(in[decay], heads_)) : Tensor();
    Tensor state = in[past].defined() ? in[past] : zeros(shape, q.dtype(), q.device());
    std::vector<Tensor> outputs;
    std::vector<Tensor> states;
    for (int64_t t = 0; t < steps; ++t) {
      count_unrolled(in.frame(), 12);
      const Tensor column = expand_dims(at(k, t), 3);  // [B, H, key, 1]
      Tensor row = expand_dims(at(v, t), 2);           // [B, H, 1, value]
      if (retention.defined()) state = state * expand_dims(at(retention, t), 3);
      if (in[beta].defined())
        row = along(at(in[beta], t), 0, 4) * (row - matmul(swap_axes(column, 2, 3), state));
      state = state + column * row;
      const Tensor queries = reshape(at(q, t), {shape[0], heads_, q.shape(2) / heads_, shape[2]});
      outputs.push_back(flatten_from(matmul(queries, state), 1));
      if (in.wants(2)) states.push_back(state);
    }
    in.set(1, {state});
    const auto stacked = [&](const std::vector<Tensor>& parts, const Shape& each) {
      return steps > 0 ? stack(parts, 1) : zeros(each.with_axis(1, 0), q.dtype(), q.device());
    };
    if (in.wants(2)) in.set(2, {stacked(states, shape)});
    return stacked(outputs, {shape[0], q.shape(2) * shape[3]}) *
           (scale_ != 0 ? scale_ : 1 / std::sqrt(static_cast<double>(shape[2])));
  }

 private:
  enum Input : uint8_t { query, key, value, past, decay, beta };

  void check(const Call& in, const Shape& state) const {
    const auto expect = [&](Input input, std::string_view name, int64_t width, int64_t other) {
      const auto is = [&](int64_t size) {
        return in[input].shape() == Shape{state[0], in[query].shape(1), size};
      };
      require(!in[input].defined() || is(width) || is(other), "{}: expected [{},{},{}], got {}",
              name, state[0], in[query].shape(1), width, in[input]);
    };
    expect(key, "key", key_heads_ * state[2], -1);
    expect(value, "value", heads_ * state[3], -1);
    expect(decay, "decay", heads_, heads_ * state[2]);
    expect(beta, "beta", heads_, 1);
    require(!in[past].defined() || in[past].shape() == state,
            "past_state: expected the shape {}, got {}", state, in[past]);
  }

  int64_t query_heads_, key_heads_, heads_;
  float scale_;
};

NodeFunction linear_attention(Node& node) { return LinearAttention(node); }

constexpr auto kOperators = std::to_array<Operator>({
    {"CausalConvWithState", causal_conv_with_state, 2, 2, 2},
    {.name = "CumProd", .make = cum_prod, .inputs = 2, .data_inputs = 1},
    {.name = "CumSum", .make = cum_sum, .inputs = 2, .data_inputs = 1},
    {"LinearAttention", linear_attention, 3, 3, 3},
    {"LogCumSumExp", log_cum_sum_exp},
});

}  // namespace

std::span<const Operator> scan_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
