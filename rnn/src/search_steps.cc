#include "rnn/src/search_steps.h"

#include <array>

#include "core/internal/check.h"
#include "nestrnn/core/ops.h"
#include "rnn/src/row_function.h"

namespace nestrnn::internal {
namespace {

// Inputs: logits [B, V]; score, steps and ended [B]; the end token. Outputs: the new score, steps
// and ended, and the ids.
Results greedy_step(Inputs in) {
  const Tensor& score = in[1];
  const Tensor& ended = in[3];
  const Tensor likelihoods = log_softmax(in[0]);
  const Tensor ids = argmax(likelihoods);
  return {where(ended, score, score + reduce_max(likelihoods, {.axes = {1}})),
          in[2] + cast(logical_not(ended), DType::int64),
          logical_or(ended, equal(ids, squeeze(in[4], 1))), ids};
}

// x[b, indices[b, w]].
Tensor take_along_rows(const Tensor& x, const Tensor& indices) {
  const Tensor starts = arange(x.shape(0), DType::int64, x.device()) * x.shape(1);
  return gather(reshape(x, {x.size()}),
                x.shape(0) == 1 ? indices : indices + expand_dims(starts, 1));
}

// Inputs: logits [B, W, V]; log-probability, steps and ended [B, W]; the end token; the
// log-probabilities of tokens after the end; and the length penalty, if any. Outputs: the fields of
// SearchStep, each [B, W].
Results beam_step(Inputs in) {
  const Tensor& ended = in[3];
  const Shape& shape = ended.shape();
  const int64_t vocabulary = in[0].shape(2);
  const Shape candidates{shape[0], shape[1] * vocabulary};
  const bool has_penalty = in.size() > 6;

  const Tensor totals =
      expand_dims(in[1], 2) + where(expand_dims(ended, 2), in[5], log_softmax(in[0]));
  const Tensor steps = in[2] + cast(logical_not(ended), DType::int64);
  const Tensor scores =
      has_penalty ? totals / expand_dims(pow((cast(steps, totals.dtype()) + 5) / 6, in[6]), 2)
                  : totals;
  const TopK best = top_k(reshape(scores, candidates), shape[1]);
  const Tensor parents = best.indices / vocabulary;
  const Tensor ids = best.indices - parents * vocabulary;
  const Tensor now_ended = logical_or(equal(ids, in[4]), equal(best.values, kImpossible));
  return {has_penalty ? take_along_rows(reshape(totals, candidates), best.indices) : best.values,
          best.values,
          take_along_rows(steps, parents),
          now_ended,
          ids,
          parents - arange(shape[1], DType::int64, ids.device()),
          broadcast_to(reduce_all(now_ended, {.axes = {1}, .keep_dims = true}), shape)};
}

}  // namespace

void SearchSteps::make_constants(const Tensor& logits) {
  const int64_t vocabulary = logits.shape(1);
  if (after_end_.defined() && after_end_.size() == vocabulary) return;
  require(end_token_ < vocabulary, "end_token {} is out of range for a vocabulary of {}",
          end_token_, vocabulary);
  const Device device = logits.device();
  end_ = full({1, 1}, end_token_, DType::int64, device);
  penalty_ = full({1, 1}, length_penalty_, logits.dtype(), device);
  after_end_ = where(equal(arange(vocabulary, DType::int64, device), end_),
                     zeros({1, 1, 1}, logits.dtype(), device), kImpossible);
}

// The functions are never destroyed, since a thread may be decoding while the process exits.

SearchStep SearchSteps::greedy(const Tensor& logits, const Hypotheses& old) {
  static const auto& choose = *new RowFunction(greedy_step, "greedy_decode");
  make_constants(logits);
  const Results out = choose(std::array{logits, old.score, old.steps, old.ended, end_}, executor_);
  return {{out[0], out[0], out[1], out[2]}, out[3]};
}

SearchStep SearchSteps::beam(const Tensor& logits, const Hypotheses& old, int64_t width) {
  static const auto& choose = *new RowFunction(beam_step, "beam_search");
  make_constants(logits);
  const int64_t rows = logits.shape(0);
  const Shape beams{rows / width, width};
  const std::array in{reshape(logits, beams.with_axis(2, logits.shape(1))),
                      reshape(old.log_probability, beams),
                      reshape(old.steps, beams),
                      reshape(old.ended, beams),
                      end_,
                      after_end_,
                      penalty_};
  Results out = choose(Inputs(in).first(in.size() - (length_penalty_ == 0 ? 1 : 0)), executor_);
  for (Tensor& x : out) x = reshape(x, {rows});
  return {{out[0], out[1], out[2], out[3]}, out[4], out[5], out[6]};
}

}  // namespace nestrnn::internal
