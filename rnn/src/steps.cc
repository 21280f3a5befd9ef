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
  // With no `others`, finished rows become zeros.
  void add(std::span<Tensor> leaves, std::span<const Tensor> others = {}) {
    for (size_t i = 0; i < leaves.size(); ++i) {
      if (leaves[i].rank() == 0) continue;
      places_.emplace_back(&leaves[i]);
      in_.emplace_back(leaves[i]);
      others_.emplace_back(others.empty() ? Tensor() : others[i]);
    }
  }

  void apply(const Tensor& live) {
    SmallVector<Tensor> out(in_.size());
    select_rows(live, in_, others_, out);
    for (size_t i = 0; i < out.size(); ++i) *places_[i] = std::move(out[i]);
  }

 private:
  SmallVector<Tensor*> places_;
  SmallVector<Tensor> in_;
  SmallVector<Tensor> others_;
};

}  // namespace

void mask_step(const Tensor& live, const Nest<Tensor>& previous, Step& step) {
  RowSelection selection;
  selection.add(step.output.leaves());
  selection.add(step.state.leaves(), previous.leaves());
  selection.apply(live);
}

Nest<Tensor> mask_input(const Tensor& live, const Nest<Tensor>& input) {
  Nest<Tensor> masked = input;
  RowSelection selection;
  selection.add(masked.leaves());
  selection.apply(live);
  return masked;
}

Nest<Tensor> zero_padding(const Nest<Tensor>& sequence, const Lengths& lengths) {
  if (lengths.rows().empty()) return sequence;
  const Tensor live = merge_leading_axes(live_steps(lengths, sequence.leaves()[0].device()));
  const Nest<Tensor> masked = mask_input(live, map_structure(merge_leading_axes, sequence));
  const auto restore = [](const Tensor& rows, const Tensor& like) {
    return reshape(rows, like.shape());
  };
  return map_structure(restore, masked, sequence);
}

Tensor merge_leading_axes(const Tensor& x) {
  Shape shape = x.shape().without_axis(0);
  shape[0] *= x.shape(0);
  return reshape(x, shape);
}

Tensor live_steps(const Lengths& lengths, Device device) {
  const Tensor times = expand_dims(arange(lengths.steps()), 1);
  return less(times, lengths.to_tensor(Device::cpu())).to(device);
}

Nest<Tensor> stack_steps(std::string_view root, std::span<const Nest<Tensor>> steps) {
  for (size_t t = 1; t < steps.size(); ++t) {
    try {
      check_alike("", steps[0], steps[t]);
    } catch (const Error& error) {
      fail(error.code(), "{}[{}]{}, as in step 0", root, t, error.what());
    }
  }
  Nest<Tensor> sequence = blank_like(steps[0].structure());
  std::vector<Tensor> parts(steps.size());
  for (size_t i = 0; i < sequence.leaves().size(); ++i) {
    if (!steps[0].leaves()[i].defined())
      fail_leaf(fmt::format("{}[0]", root), steps[0], i, "a tensor");
    for (size_t t = 0; t < steps.size(); ++t) parts[t] = steps[t].leaves()[i];
    sequence.leaves()[i] = stack(parts);
  }
  return sequence;
}

std::vector<Nest<Tensor>> unstack_steps(const Nest<Tensor>& sequence, int64_t steps) {
  std::vector<Nest<Tensor>> result(steps, blank_like(sequence.structure()));
  for (size_t i = 0; i < sequence.leaves().size(); ++i) {
    std::vector<Tensor> parts = unstack(sequence.leaves()[i]);
    for (int64_t t = 0; t < steps; ++t) result[t].leaves()[i] = std::move(parts[t]);
  }
  return result;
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
