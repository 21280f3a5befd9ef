#include "rnn/src/steps.h"

#include <algorithm>

#include "core/internal/row_ops.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"

namespace nestrnn::internal {
namespace {

using detail::SmallVector;

// Gathers leaves from several nests, so that a GPU masks them all in one launch.
class RowSelection {
 public:
  explicit RowSelection(const Tensor& live) : live_(live) {}

  // With no `others`, finished rows become zeros.
  void add(std::span<Tensor> leaves, std::span<const Tensor> others = {}) {
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (leaves[i].rank() == 0) {
        leaves[i] =
            where(reduce_any(live_), leaves[i], others.empty() ? zeros_like(leaves[i]) : others[i]);
        continue;
      }
      outputs_.emplace_back(&leaves[i]);
      in_.emplace_back(leaves[i]);
      others_.emplace_back(others.empty() ? Tensor() : others[i]);
    }
  }

  void apply() {
    SmallVector<Tensor> out(in_.size());
    select_rows(live_, in_, others_, out);
    for (size_t i = 0; i < out.size(); ++i) *outputs_[i] = std::move(out[i]);
  }

 private:
  const Tensor& live_;
  SmallVector<Tensor*> outputs_;
  SmallVector<Tensor> in_;
  SmallVector<Tensor> others_;
};

}  // namespace

void mask_step(const Tensor& live, const Nest<Tensor>& previous, Step& step) {
  RowSelection selection(live);
  selection.add(step.output.leaves());
  selection.add(step.state.leaves(), previous.leaves());
  selection.apply();
}

Nest<Tensor> mask_input(const Tensor& live, const Nest<Tensor>& input) {
  Nest<Tensor> masked = input;
  RowSelection selection(live);
  selection.add(masked.leaves());
  selection.apply();
  return masked;
}

Nest<Tensor> zero_padding(const Nest<Tensor>& sequence, const Lengths& lengths) {
  if (lengths.is_full()) return sequence;
  const Tensor live = merge_leading_axes(lengths.live(sequence.leaves()[0].device()));
  const Nest<Tensor> masked = mask_input(live, map_structure(merge_leading_axes, sequence));
  const auto restore = [](const Tensor& rows, const Tensor& like) {
    return reshape(rows, like.shape());
  };
  return map_structure(restore, masked, sequence);
}

Nest<Tensor> zero_steps(const Nest<TensorSpec>& specs, int64_t steps, int64_t batch,
                        Device device) {
  const auto zeros_for = [&](const TensorSpec& spec) {
    Shape shape = with_batch(spec, batch).shape();
    for (int axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::max<int64_t>(shape[axis], 0);
    return zeros(shape.with_axis(0, steps), spec.dtype(), device);
  };
  return map_structure(zeros_for, specs);
}

Nest<Tensor> reverse_rows(const Nest<Tensor>& sequence, const Tensor& lengths) {
  return map_sequences(sequence, [&](std::span<const Tensor> in, std::span<Tensor> out) {
    reverse_steps(lengths, in, out);
  });
}

}  // namespace nestrnn::internal
