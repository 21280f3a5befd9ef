// Softmax attention, and what goes with it.
#include <array>
#include <cmath>
#include <limits>

#include "core/internal/row_ops.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr double kMasked = -std::numeric_limits<double>::infinity();

// Returns [B, H, T, D]. x has that shape already, or is [B, T, H * D].
Tensor to_heads(const Tensor& x, int64_t heads) {
  return x.rank() == 4 ? x : swap_axes(split_heads(x, heads), 1, 2);
}

// Undoes to_heads: gives y the layout that x had.
Tensor from_heads(const Tensor& y, const Tensor& x) {
  return x.rank() == 4 ? y : flatten_from(swap_axes(y, 1, 2), 2);
}

class Attention {
 public:
  explicit Attention(Node& node)
      : query_heads_(node.integer("q_num_heads", 0)),
        key_heads_(node.integer("kv_num_heads", 0)),
        left_(node.integer("left_window_size", -1)),
        right_(node.integer("right_window_size", -1)),
        qk_output_mode_(node.integer("qk_matmul_output_mode", 0)),
        scale_(node.find<float>("scale")),
        softcap_(node.real("softcap", 0)) {
    node.accept("softmax_precision");  // the softmax is always at least float32
    require(left_ >= -1 && right_ >= -1, "a window size is below -1");
    require(qk_output_mode_ >= 0 && qk_output_mode_ <= 3, "qk_matmul_output_mode has the value {}",
            qk_output_mode_);
    require(node.has_input(past_key) == node.has_input(past_value) &&
                !(node.has_input(past_key) && node.has_input(lengths)),
            "expected past_key and past_value together, and then no nonpad_kv_seqlen");
    if (node.flag("is_causal")) right_ = 0;
  }

  Tensor operator()(Call& in) const {
    const Tensor q = to_heads(in[query], query_heads_);
    const auto present = [&](Input now, Input past) {
      const Tensor x = to_heads(in[now], key_heads_);
      return in[past].defined() ? concat({in[past], x}, 2) : x;
    };
    const Tensor k = present(key, past_key);
    const Tensor v = present(value, past_value);
    in.set(1, {k});
    in.set(2, {v});
    require(k.shape(1) > 0 && q.shape(1) % k.shape(1) == 0,
            "{} heads of queries can't share {} of keys", q.shape(1), k.shape(1));
    const int64_t queries_per_key = q.shape(1) / k.shape(1);

    std::array<Tensor, 4> stages;
    stages[0] = matmul(q * (scale_ ? *scale_ : 1 / std::sqrt(static_cast<double>(q.shape(3)))),
                       swap_axes(repeat(k, 1, queries_per_key), 2, 3));
    stages[1] = softcap_ > 0 ? tanh(stages[0] / softcap_) * softcap_ : stages[0];
    const Tensor bias = bias_for(in, stages[1]);
    stages[2] = bias.defined() ? stages[1] + broadcast_to(bias, stages[1].shape()) : stages[1];
    stages[3] = softmax(stages[2]);
    // A query that may see no key gives zeros.
    if (bias.defined())
      stages[3] = where(reduce_all(equal(bias, kMasked), {{-1}, true}), 0, stages[3]);
    in.set(3, {stages.at(qk_output_mode_)});
    return from_heads(matmul(cast(stages[3], v.dtype()), repeat(v, 1, queries_per_key)), in[query]);
  }

 private:
  enum Input : uint8_t { query, key, value, mask, past_key, past_value, lengths };

  // What is added to the scores [B, H, queries, keys], or None.
  Tensor bias_for(const Call& in, const Tensor& scores) const {
    const Device device = scores.device();
    const Tensor zero = zeros({}, scores.dtype(), device);
    Tensor bias;
    const auto allow = [&](const Tensor& allowed) {
      bias = where(allowed, bias.defined() ? bias : zero, kMasked);
    };
    if (in[mask].defined()) {
      require(in[mask].rank() > 0 && in[mask].shape(-1) <= scores.shape(3),
              "the mask {} doesn't fit the scores {}", in[mask], scores);
      bias = in[mask].dtype() == DType::boolean ? where(in[mask], zero, kMasked)
                                                : cast(in[mask], scores.dtype());
      bias = pad(bias, bias.rank() - 1, 0, scores.shape(3) - bias.shape(-1), kMasked);
    }
    const Tensor keys = arange(scores.shape(3), DType::int64, device);
    Tensor queries = expand_dims(arange(scores.shape(2), DType::int64, device), 1);
    if (in[past_key].defined()) queries = queries + in[past_key].shape(2);
    if (in[lengths].defined()) {
      const Tensor valid = reshape(in[lengths], {scores.shape(0), 1, 1, 1});
      queries = queries + (valid - scores.shape(2));
      allow(less(keys, valid));
    }
    if (left_ >= 0) allow(less_equal(queries - keys, left_));
    if (right_ >= 0) allow(less_equal(keys - queries, right_));
    return bias;
  }

  int64_t query_heads_, key_heads_, left_, right_, qk_output_mode_;
  std::optional<float> scale_;
  float softcap_;
};

NodeFunction attention(Node& node) { return Attention(node); }

NodeFunction rotary_embedding(Node& node) {
  return [heads = node.integer("num_heads", 0), given = node.integer("rotary_embedding_dim", 0),
          is_interleaved = node.flag("interleaved")](Call& in) {
    const Tensor x = to_heads(in[0], heads);
    const int64_t rotated = given != 0 ? given : x.shape(3);
    const int64_t half = rotated / 2;
    require(rotated > 0 && rotated <= x.shape(3) && rotated % 2 == 0,
            "can't rotate {} of a head's {} values in pairs", rotated, x.shape(3));
    const auto table = [&](size_t i) {
      const Tensor rows = in[3].defined() ? gather(in[i], in[3]) : in[i];
      require(rows.rank() == 3 && rows.shape(2) == half,
              "expected {} cosines and sines for each position, got {}", half, in[i]);
      return expand_dims(rows, 1);
    };
    const Tensor cos = table(1);
    const Tensor sin = table(2);
    const Tensor a = is_interleaved ? slice(x, 3, 0, rotated, 2) : slice(x, 3, 0, half);
    const Tensor b = is_interleaved ? slice(x, 3, 1, rotated, 2) : slice(x, 3, half, rotated);
    const Tensor pairs = stack({a * cos - b * sin, a * sin + b * cos}, is_interleaved ? 4 : 3);
    return from_heads(concat({flatten_from(pairs, 3), slice(x, 3, rotated, x.shape(3))}, 3), in[0]);
  };
}

// Every group's product is computed, so that no token needs a copy of its weights.
NodeFunction grouped_matmul(Node& node) {
  return [transposes = node.flag("transB")](Call& in) {
    require(in[0].rank() == 2 && in[1].rank() == 3 && in[2].rank() == 2 &&
                in[2].shape(0) == in[0].shape(0),
            "expected [M, K], [G, K, N] and [M, S], got {}, {} and {}", in[0], in[1], in[2]);
    const Tensor weights = transposes ? swap_axes(in[1], 1, 2) : in[1];
    const int64_t groups = weights.shape(0);
    const Tensor chosen = gather(arange(groups, DType::int64, in[2].device()), in[2]);
    Tensor y = broadcast_to(zeros({}, in[0].dtype(), in[0].device()),
                            in[2].shape().with_axis(2, weights.shape(2)));
    for (int64_t group = 0; group < groups; ++group) {
      count_unrolled(in.frame(), 4);
      const Tensor product = matmul(in[0], index_along(weights, 0, group));
      y = where(expand_dims(equal(chosen, group), 2), expand_dims(product, 1), y);
    }
    return in[3].defined() ? y + gather(in[3], chosen) : y;
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Attention", attention, 3, 4, 4},
    {"GroupedMatMul", grouped_matmul, 3, 1},
    {"RotaryEmbedding", rotary_embedding, 3, 1},
});

}  // namespace

std::span<const Operator> attention_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
