#include "core/internal/check.h"
#include "core/internal/row_ops.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/rnn/training.h"
#include "rnn/internal/run.h"

namespace nestrnn {

using namespace internal;

namespace {

// A mask of the steps that count, with the rank and the two leading axes of `like`.
Tensor counted_steps(const Tensor& like, const LossOptions& options) {
  const int time = options.time_major ? 0 : 1;
  Lengths lengths;
  lengths.assign(options.lengths, like.shape(time), like.shape(1 - time));
  return expand_to_rank_of(swap_axes(lengths.live(like.device()), 0, time), like);
}

// The mean of `terms` where `live` is true. `terms` must be zero elsewhere.
Tensor mean_over(const Tensor& terms, const Tensor& live) {
  const Tensor count = reduce_sum(broadcast_to(cast(live, DType::int64), terms.shape()));
  return reduce_sum(terms) / cast(maximum(count, 1), terms.dtype());
}

}  // namespace

Tensor mean_squared_error(const Tensor& predictions, const Tensor& targets,
                          const LossOptions& options) {
  return with_context("mean_squared_error", [&] {
    require(predictions.defined() && predictions.rank() >= 2 && is_floating(predictions.dtype()),
            "predictions: expected floats with axes of steps and rows, got {}", predictions);
    require(spec_of(predictions).accepts(targets), "targets: expected {}, got {}",
            spec_of(predictions), targets);
    const Tensor live = counted_steps(predictions, options);
    const Tensor error = where(live, predictions - targets, 0);
    return mean_over(error * error, live);
  });
}

Tensor cross_entropy(const Tensor& logits, const Tensor& ids, const LossOptions& options) {
  return with_context("cross_entropy", [&] {
    require(logits.defined() && logits.rank() == 3,
            "logits: expected axes of steps, rows and classes, got {}", logits);
    const Shape steps = logits.shape().without_axis(2);
    require(ids.defined() && is_integer(ids.dtype()) && ids.shape() == steps,
            "ids: expected integers {}, got {}", steps, ids);
    const Tensor live = counted_steps(logits, options);
    const Tensor classes = arange(logits.shape(2), DType::int64, logits.device());
    // Gathering each id from the classes changes nothing, and refuses one that is out of range.
    const Tensor chosen =
        logical_and(live, equal(gather(classes, where(live, expand_dims(ids, 2), 0)), classes));
    const Tensor losses = where(chosen, -log_softmax(where(live, logits, 0)), 0);
    return mean_over(reduce_sum(losses, {.axes = {2}, .keep_dims = true}), live);
  });
}

}  // namespace nestrnn
