#include "nestrnn/rnn/decoding.h"

#include <algorithm>
#include <cmath>

#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/tensors.h"
#include "rnn/src/search_steps.h"
#include "rnn/src/shrinking_loop.h"

namespace nestrnn {

using namespace internal;

namespace {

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
  Tensor indices_up_to(int64_t count) const { return arange(count, DType::int64, device_); }

  Hypotheses empty(const Shape& shape) const {
    const Tensor zero = zeros(shape, dtype_, device_);
    return {zero, zero, integers(shape, 0), zeros(shape, DType::boolean, device_)};
  }

  // The rows that are finished once they have taken `time` steps.
  Tensor finished(const Tensor& ended, int64_t time) const {
    return time >= options_.max_length ? logical_or(ended, true) : ended;
  }

  // `ids` is [..., steps run], with anything past each hypothesis's end.
  Decoded result(const Tensor& ids, const Hypotheses& found) const {
    const Tensor possible = not_equal(found.score, kImpossible);
    const Tensor lengths = where(possible, found.steps - cast(found.ended, DType::int64), 0);
    const Tensor within = less(indices_up_to(ids.shape(-1)), expand_dims(lengths, -1));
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
        steps_(options.end_token, options.length_penalty),
        shape_{search.batch(), options.beam_width},
        rows_(search.indices_up_to(shape_.elements())) {}

  LoopStep start(const Nest<Tensor>& initial_state) const {
    // All beams would be the same, so only the first is alive.
    Hypotheses beams = search_.empty(rows_.shape());
    beams.ended = not_equal(mod(rows_, shape_[1]), 0);
    beams.score = beams.log_probability = where(beams.ended, kImpossible, beams.score);
    return {search_.finished(logical_and(beams.ended, false), 0),
            search_.integers(rows_.shape(), options_.start_token),
            gather_states(initial_state, rows_ / shape_[1]),
            {},
            to_nest(beams)};
  }

  LoopStep advance(int64_t time, const Tensor& logits, const Nest<Tensor>& state,
                   const Hypotheses& old) {
    if (logits.shape(0) != rows_.size()) resize(logits.shape(0) / shape_[1]);
    const auto [beams, ids, parent_offsets, all_ended] = steps_.beam(logits, old, shape_[1]);
    const Tensor parents = rows_ + parent_offsets;
    const Nest<Tensor> kept = gather_states(state, parents);
    if (options_.observer) {
      options_.observer({time, reshape(ids, shape_), reshape(mod(parents, shape_[1]), shape_),
                         reshape(beams.score, shape_), reshape(beams.ended, shape_), kept});
    }
    // Hypotheses move between rows, so the rows of a beam finish together. A finished row emits
    // zeros, and an offset of zero makes the row its own parent.
    return {search_.finished(all_ended, time), ids, kept, tuple(ids, parent_offsets),
            to_nest(beams)};
  }

  // Follows each of the best hypotheses back through its parents.
  Decoded finish(const RawRnnResult& run) {
    resize(search_.batch());
    const Tensor best = slice(reshape(rows_, shape_), 1, 0, options_.n_best);
    std::vector<Tensor> ids = unstack(run.outputs[0]);
    const std::vector<Tensor> offsets = unstack(run.outputs[1]);
    Tensor rows = best;
    for (size_t t = ids.size(); t-- > 0;) {
      ids[t] = gather(ids[t], rows);
      rows = rows + gather(offsets[t], rows);
    }
    const auto gather_best = [&](const Tensor& leaf) { return gather(leaf, best); };
    return search_.result(
        ids.empty() ? search_.integers(best.shape().with_axis(2, 0), 0) : stack(ids, 2),
        from_nest<Hypotheses>(map_structure(gather_best, run.loop_state)));
  }

 private:
  void resize(int64_t batch) {
    shape_[0] = batch;
    rows_ = search_.indices_up_to(shape_.elements());
  }

  const Search& search_;
  BeamSearchOptions options_;
  SearchSteps steps_;
  Shape shape_;  // [B, W], for the rows that are still in the batch
  Tensor rows_;
};

}  // namespace

Decoded greedy_decode(const Cell& decoder, const Nest<Tensor>& initial_state,
                      const GreedyDecodeOptions& options) {
  return with_context("greedy_decode", [&] {
    const Search search(decoder, initial_state, options);
    SearchSteps steps(options.end_token);
    const auto choose = [&](int64_t time, const Nest<Tensor>& logits, const Nest<Tensor>&,
                            const Nest<Tensor>& carried) -> LoopStep {
      if (time == 0) {
        const Hypotheses none = search.empty({search.batch()});
        return {search.finished(none.ended, 0),
                search.integers({search.batch()}, options.start_token),
                initial_state,
                {},
                to_nest(none)};
      }
      const SearchStep now = steps.greedy(logits, from_nest<Hypotheses>(carried));
      return {search.finished(now.hypotheses.ended, time),
              now.ids,
              {},
              now.ids,
              to_nest(now.hypotheses)};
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
