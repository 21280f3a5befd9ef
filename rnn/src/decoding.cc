#include "nestrnn/rnn/decoding.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/fields.h"
#include "nestrnn/nest/tensors.h"
#include "rnn/src/shrinking_loop.h"

namespace nestrnn {

using namespace internal;

namespace {

constexpr double kImpossible = -std::numeric_limits<double>::infinity();

// What is known of each hypothesis so far.
struct Hypotheses {
  Tensor log_probability;
  Tensor score;
  Tensor steps;
  Tensor ended;
  NESTRNN_FIELDS(Hypotheses, log_probability, score, steps, ended)
};

Tensor have_ended(const Nest<Tensor>& hypotheses) { return hypotheses["ended"]; }

TensorSpec id_spec() { return per_row({}, DType::int64); }

// The rows that are decoded, and the checks that both searches make.
class Search {
 public:
  Search(const Cell& decoder, const Nest<Tensor>& state, const GreedyDecodeOptions& options)
      : options_(options) {
    const auto rows = std::ranges::find_if(
        state.leaves(), [](const Tensor& x) { return x.defined() && x.rank() > 0; });
    require(rows != state.leaves().end(),
            "initial_state: expected a tensor with rows, to tell the batch size");
    require(options.start_token >= 0 && options.end_token >= 0,
            "expected a start_token and an end_token of 0 or more, got {} and {}",
            options.start_token, options.end_token);
    require(options.max_length >= 0, "expected a max_length of 0 or more, got {}",
            options.max_length);
    const Nest<TensorSpec>& output = decoder.spec().output;
    require(
        output.is_leaf() && output.leaf().shape().rank() == 2 && is_floating(output.leaf().dtype()),
        "the decoder's output: expected logits [batch, vocabulary]");
    batch_ = rows->shape(0);
    device_ = rows->device();
    dtype_ = output.leaf().dtype();
  }

  int64_t batch() const { return batch_; }
  Tensor integers(const Shape& shape, int64_t value) const {
    return full(shape, value, DType::int64, device_);
  }
  Tensor counting(int64_t count) const { return arange(count, DType::int64, device_); }

  Hypotheses empty(const Shape& shape) const {
    const Tensor zero = zeros(shape, dtype_, device_);
    return {zero, zero, integers(shape, 0), zeros(shape, DType::boolean, device_)};
  }

  Tensor log_probabilities(const Tensor& logits) const {
    require(options_.end_token < logits.shape(1),
            "end_token {} is out of range for a vocabulary of {}", options_.end_token,
            logits.shape(1));
    return log_softmax(logits);
  }

  // `ids` is [..., steps run], with anything past each hypothesis's end.
  Decoded result(const Tensor& ids, const Hypotheses& found) const {
    const Tensor possible = not_equal(found.score, kImpossible);
    const Tensor lengths = where(possible, found.steps - cast(found.ended, DType::int64), 0);
    const Tensor within = less(counting(ids.shape(-1)), expand_dims(lengths, -1));
    return {where(within, ids, options_.end_token), lengths, found.score,
            logical_and(found.ended, possible)};
  }

 private:
  GreedyDecodeOptions options_;
  int64_t batch_;
  Device device_;
  DType dtype_;
};

// The hypotheses of row b are rows b * W to b * W + W - 1 of the decoder's batch.
class Beams {
 public:
  Beams(const Search& search, const BeamSearchOptions& options)
      : search_(search),
        options_(options),
        shape_{search.batch(), options.beam_width},
        rows_(search.counting(shape_.elements())) {}

  LoopStep start(const Nest<Tensor>& initial_state) const {
    // All beams would be the same, so only the first is alive.
    Hypotheses beams = search_.empty(rows_.shape());
    beams.ended = not_equal(mod(rows_, shape_[1]), 0);
    beams.score = beams.log_probability = where(beams.ended, kImpossible, beams.score);
    return {are_done(beams, 0),
            search_.integers(rows_.shape(), options_.start_token),
            gather_states(initial_state, rows_ / shape_[1]),
            {},
            to_nest(beams)};
  }

  LoopStep advance(int64_t time, const Tensor& logits, const Nest<Tensor>& state,
                   const Hypotheses& old) {
    if (logits.shape(0) != rows_.size()) resize(logits.shape(0) / shape_[1]);
    const int64_t vocabulary = logits.shape(1);
    const int64_t candidates = shape_[1] * vocabulary;
    if (!after_end_.defined()) {
      after_end_ = where(equal(search_.counting(vocabulary), options_.end_token),
                         full({}, 0, logits.dtype(), logits.device()), kImpossible);
    }
    // A hypothesis that has ended has one way on, which costs nothing.
    const Tensor totals =
        expand_dims(old.log_probability, 1) +
        where(expand_dims(old.ended, 1), after_end_, search_.log_probabilities(logits));
    const Tensor steps = old.steps + cast(logical_not(old.ended), DType::int64);
    const Tensor scores =
        options_.length_penalty == 0
            ? totals
            : totals / expand_dims(
                           pow((cast(steps, totals.dtype()) + 5) / 6, options_.length_penalty), 1);

    const TopK best = top_k(reshape(scores, {shape_[0], candidates}), shape_[1]);
    const Tensor chosen = reshape(best.indices, rows_.shape()) + rows_ / shape_[1] * candidates;
    const Tensor parents = chosen / vocabulary;
    const Tensor ids = mod(chosen, vocabulary);
    const Tensor score = reshape(best.values, rows_.shape());
    const Hypotheses beams{gather(reshape(totals, {totals.size()}), chosen), score,
                           gather(steps, parents),
                           logical_or(equal(ids, options_.end_token), equal(score, kImpossible))};
    const Nest<Tensor> kept = gather_states(state, parents);
    if (options_.observer) {
      options_.observer({time, reshape(ids, shape_), best.indices / vocabulary, best.values,
                         reshape(beams.ended, shape_), kept});
    }
    // A finished row emits zeros, so parents are recorded as distances: zero is the row itself.
    return {are_done(beams, time), ids, kept, tuple(ids, parents - rows_), to_nest(beams)};
  }

  // Follows each of the best hypotheses back through its parents.
  Decoded finish(const RawRnnResult& run) {
    resize(search_.batch());
    const Tensor best = slice(reshape(rows_, shape_), 1, 0, options_.n_best);
    std::vector<Tensor> ids = unstack(run.outputs[0]);
    const std::vector<Tensor> distances = unstack(run.outputs[1]);
    Tensor rows = best;
    for (size_t t = ids.size(); t-- > 0;) {
      ids[t] = gather(ids[t], rows);
      rows = rows + gather(distances[t], rows);
    }
    const auto pick = [&](const Tensor& leaf) { return gather(leaf, best); };
    return search_.result(
        ids.empty() ? search_.integers(best.shape().with_axis(2, 0), 0) : stack(ids, 2),
        from_nest<Hypotheses>(map_structure(pick, run.loop_state)));
  }

 private:
  void resize(int64_t batch) {
    shape_[0] = batch;
    rows_ = search_.counting(shape_.elements());
  }

  // Beams change places, so a row's beams finish together.
  Tensor are_done(const Hypotheses& beams, int64_t time) const {
    const Tensor all = reduce_all(reshape(beams.ended, shape_), {.axes = {1}, .keep_dims = true});
    return reshape(broadcast_to(logical_or(all, time >= options_.max_length), shape_),
                   rows_.shape());
  }

  const Search& search_;
  BeamSearchOptions options_;
  Shape shape_;  // [B, W], for the rows that are still in the batch
  Tensor rows_;
  Tensor after_end_;  // [V]
};

}  // namespace

Decoded greedy_decode(const Cell& decoder, const Nest<Tensor>& initial_state,
                      const GreedyDecodeOptions& options) {
  return with_context("greedy_decode", [&] {
    const Search search(decoder, initial_state, options);
    const auto choose = [&](int64_t time, const Nest<Tensor>& logits, const Nest<Tensor>&,
                            const Nest<Tensor>& carried) -> LoopStep {
      const bool last = time >= options.max_length;
      if (time == 0) {
        const Hypotheses none = search.empty({search.batch()});
        return {logical_or(none.ended, last),
                search.integers({search.batch()}, options.start_token),
                initial_state,
                {},
                to_nest(none)};
      }
      const auto old = from_nest<Hypotheses>(carried);
      const Tensor likelihoods = search.log_probabilities(logits);
      const Tensor ids = argmax(likelihoods);
      const Tensor total =
          where(old.ended, old.score, old.score + reduce_max(likelihoods, {.axes = {1}}));
      const Hypotheses now{total, total, where(old.ended, old.steps, time),
                           logical_or(old.ended, equal(ids, options.end_token))};
      return {logical_or(now.ended, last), ids, {}, ids, to_nest(now)};
    };
    const RawRnnResult run =
        shrinking_raw_rnn(decoder, choose, 1, have_ended, {options.max_length, id_spec()});
    return search.result(transpose(run.outputs), from_nest<Hypotheses>(run.loop_state));
  });
}

Decoded beam_search(const Cell& decoder, const Nest<Tensor>& initial_state,
                    const BeamSearchOptions& options) {
  return with_context("beam_search", [&] {
    require(1 <= options.n_best && options.n_best <= options.beam_width,
            "expected 1 <= n_best <= beam_width, got {} and {}", options.n_best,
            options.beam_width);
    require(std::isfinite(options.length_penalty), "expected a finite length_penalty, got {}",
            options.length_penalty);
    const Search search(decoder, initial_state,
                        {options.start_token, options.end_token, options.max_length});
    Beams beams(search, options);
    const auto choose = [&](int64_t time, const Nest<Tensor>& logits, const Nest<Tensor>& state,
                            const Nest<Tensor>& carried) {
      return time == 0 ? beams.start(initial_state)
                       : beams.advance(time, logits, state, from_nest<Hypotheses>(carried));
    };
    const RawRnnOptions loop{options.max_length, tuple(id_spec(), id_spec())};
    // An observer sees every row at every step.
    return beams.finish(options.observer ? raw_rnn(decoder, choose, loop)
                                         : shrinking_raw_rnn(decoder, choose, options.beam_width,
                                                             have_ended, loop));
  });
}

}  // namespace nestrnn
