#include "nestrnn/rnn/attention.h"

#include <limits>

#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "rnn/internal/weights.h"
#include "rnn/src/cell_impl.h"
#include "rnn/src/steps.h"

namespace nestrnn {

using namespace internal;

namespace {

template <class T>
Nest<T> attention_state(const Nest<T>& cell_state, const T& attention, const T& alignments) {
  return namedtuple<T>(
      "AttentionState",
      {{"cell_state", cell_state}, {"attention", attention}, {"alignments", alignments}});
}

Tensor apply_optional(const std::optional<Linear>& layer, const Tensor& x) {
  return layer ? (*layer)(x) : x;
}

class Attention {
 public:
  Attention(Cell cell, const Tensor& memory, AttentionOptions options)
      : cell_(std::move(cell)), options_(std::move(options)) {
    require(memory.defined() && memory.rank() == 3,
            "memory: expected [batch, steps, width], got {}", memory);
    Lengths lengths;
    with_context("memory_lengths", [&] {
      lengths.assign(options_.memory_lengths, memory.shape(1), memory.shape(0));
    });
    live_ = expand_dims(transpose(lengths.live(memory.device())), 1).contiguous();
    values_ = where(transpose(live_, {0, 2, 1}), memory, 0);
    const Tensor keys = apply_optional(options_.memory_layer, values_);
    if (options_.score_vector.defined())
      check_weight("score_vector", options_.score_vector, {keys.shape(2)}, keys);
    keys_ = options_.score_vector.defined() ? expand_dims(keys, 1)
                                            : transpose(keys, {0, 2, 1}).contiguous();
  }

  CellSpec spec() const {
    const DType dtype = values_.dtype();
    const int64_t width =
        options_.attention_layer ? options_.attention_layer->outputs() : values_.shape(2);
    const TensorSpec attention = per_row({width}, dtype);
    return {.output = attention,
            .state =
                attention_state(cell_.spec().state, attention, per_row({values_.shape(1)}, dtype))};
  }

  Step step(const Tensor& input, const Nest<Tensor>& state) const {
    return step_with(input, state, nullptr);
  }

  // The hypotheses of a beam share one row of memory, so only the inner cell can skip rows.
  Step step_with(const Tensor& input, const Nest<Tensor>& state, const LiveRows* live) const {
    const int64_t rows = input.shape(0);
    const int64_t batch = values_.shape(0);
    require(batch > 0 ? rows % batch == 0 : rows == 0,
            "attention_cell: expected a multiple of the memory's {} rows, got {}", batch, rows);
    const Tensor cell_input = concat({input, state["attention"]}, 1);
    const Step inner = live != nullptr ? step_live(cell_, cell_input, state["cell_state"], *live)
                                       : cell_(cell_input, state["cell_state"]);
    const Tensor query = apply_optional(options_.query_layer, inner.output);
    const Tensor weights =
        align(reshape(query, {batch, batch > 0 ? rows / batch : 0, query.shape(1)}));
    Tensor attention = reshape(matmul(weights, values_), {rows, values_.shape(2)});
    if (options_.attention_layer)
      attention = (*options_.attention_layer)(concat({inner.output, attention}, 1));
    attention = options_.attention_activation(attention);
    return {attention,
            attention_state(inner.state, attention, reshape(weights, {rows, values_.shape(1)}))};
  }

  std::optional<Attention> for_rows(const RowGroups& groups) const {
    std::optional<Cell> inner = internal::for_rows(cell_, groups);
    const bool is_shared = values_.shape(0) == 1;
    if (!inner || (!is_shared && values_.shape(0) != groups.count)) return std::nullopt;
    Attention part = *this;
    part.cell_ = *std::move(inner);
    for (Tensor* rows : {&part.live_, &part.values_, &part.keys_}) {
      if (!is_shared) *rows = gather(*rows, groups.kept);
    }
    return part;
  }

 private:
  // Queries [B, k, K] to weights [B, k, S].
  Tensor align(const Tensor& queries) const {
    const Tensor& v = options_.score_vector;
    Tensor scores = v.defined()
                        ? reduce_sum(tanh(keys_ + expand_dims(queries, 2)) * v, {.axes = {3}})
                        : matmul(queries, keys_);
    if (options_.scale != 1) scores = scores * options_.scale;
    // Mask with a finite value: with -infinity, a row whose memory is empty would give NaN.
    return where(live_, softmax(where(live_, scores, std::numeric_limits<float>::lowest())), 0);
  }

  Cell cell_;
  AttentionOptions options_;
  Tensor live_;    // [B, 1, S]
  Tensor values_;  // [B, S, M]
  Tensor keys_;    // [B, K, S], or [B, 1, S, K] for additive scores
};

class AttentionCell final : public CellImpl {
 public:
  explicit AttentionCell(const Attention& attention)
      : CellImpl(attention.spec()), attention_(attention), checked_(attention) {}

  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const override {
    return of(checked_).step(input, state);
  }

  Step step_live(const Cell& /*self*/, const Nest<Tensor>& input, const Nest<Tensor>& state,
                 const LiveRows& live) const override {
    return attention_.step_with(input.leaf(), state, &live);
  }

  std::optional<Cell> for_rows(const Cell& /*self*/, const RowGroups& groups) const override {
    const std::optional<Attention> part = attention_.for_rows(groups);
    return part ? std::optional(make<AttentionCell>(*part)) : std::nullopt;
  }

 private:
  Attention attention_;
  Cell checked_;
};

}  // namespace

Cell attention_cell(const Cell& cell, const Tensor& memory, const AttentionOptions& options) {
  return with_context("attention_cell", [&] {
    return CellImpl::make<AttentionCell>(Attention(cell, memory, options));
  });
}

}  // namespace nestrnn
