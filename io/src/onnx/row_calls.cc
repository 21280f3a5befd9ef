#include "io/src/onnx/row_calls.h"

#include <algorithm>

#include "core/internal/check.h"
#include "core/internal/log.h"
#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "io/src/onnx/probing.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr int64_t kTrialRows = 3;
constexpr int kMostTrials = 32;

// [B, ..., 1, ...] as [..., B, ...], and back.
Tensor merged(const Tensor& rows, int axis) {
  return index_along(swap_axes(rows, 0, axis + 1), 0, 0);
}
Tensor parted(const Tensor& batch, int axis) {
  return swap_axes(expand_dims(batch, 0), 0, axis + 1);
}

bool has_equal_rows(const Tensor& rows) {
  return reduce_all(equal(rows, index_along(rows, 0, 0))).item<bool>();
}

// Steps to the next choice of one candidate for each input, as an odometer does.
bool advance(std::vector<size_t>& choice, const std::vector<std::vector<int>>& candidates) {
  for (size_t i = 0; i < choice.size(); ++i) {
    if (++choice[i] < candidates[i].size()) return true;
    choice[i] = 0;
  }
  return false;
}

}  // namespace

Tensors RowCalls::operator()(std::span<const Tensor> rows) const {
  if (rows[0].shape(0) == 1 || any_traced(rows)) return in_turn(rows);
  const std::optional<Layout>& layout = layout_for(rows);
  if (!layout) return in_turn(rows);
  for (size_t i = 0; i < rows.size(); ++i) {
    if (layout->inputs[i] == kShared && !has_equal_rows(rows[i])) return in_turn(rows);
  }
  Tensors outputs = at_once(rows, layout->inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int axis = layout->outputs[i];
    if (axis >= outputs[i].rank() || outputs[i].shape(axis) != rows[0].shape(0))
      return in_turn(rows);
    outputs[i] = parted(outputs[i], axis);
  }
  return outputs;
}

Tensors RowCalls::in_turn(std::span<const Tensor> rows) const {
  std::vector<Tensors> results;
  for (int64_t row = 0; row < rows[0].shape(0); ++row) {
    Tensors inputs;
    for (const Tensor& all : rows) inputs.emplace_back(index_along(all, 0, row));
    results.push_back(graph_->call(inputs));
  }
  Tensors outputs;
  for (const GraphPort& port : graph_->outputs) {
    Tensors parts;
    for (const Tensors& result : results) parts.emplace_back(result[outputs.size()]);
    outputs.emplace_back(parts.size() == 1
                             ? expand_dims(parts[0], 0)
                             : with_context(printable(port.name), [&] { return stack(parts); }));
  }
  return outputs;
}

Tensors RowCalls::at_once(std::span<const Tensor> rows, const BatchAxes& inputs,
                          const Watcher& watcher) const {
  Tensors batch;
  for (size_t i = 0; i < rows.size(); ++i)
    batch.emplace_back(inputs[i] == kShared ? index_along(rows[i], 0, 0)
                                            : merged(rows[i], inputs[i]));
  return graph_->call(batch, watcher);
}

const std::optional<RowCalls::Layout>& RowCalls::layout_for(std::span<const Tensor> rows) const {
  std::vector<BatchAxes> candidates(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    const Shape& declared = graph_->inputs[i].spec.shape();
    for (int axis = 0; axis < declared.rank(); ++axis) {
      if (declared[axis] == kUnknown && rows[i].shape(axis + 1) == 1) candidates[i].push_back(axis);
    }
    if (candidates[i].empty()) candidates[i].push_back(kShared);
  }
  const std::scoped_lock lock(mutex_);
  if (const auto known = layouts_.find(candidates); known != layouts_.end()) return known->second;
  // Rows that the graph refuses throw here, so that they can't decide for those that come later.
  Tensors first;
  for (const Tensor& all : rows) first.emplace_back(slice(all, 0, 0, 1));
  in_turn(first);
  std::optional<Layout> layout = find_layout(first, candidates);
  log_message(LogLevel::info, "{}: rows {}", graph_->description,
              layout ? "share a call" : "take turns");
  return layouts_[candidates] = std::move(layout);
}

std::optional<RowCalls::Layout> RowCalls::find_layout(
    std::span<const Tensor> rows, const std::vector<BatchAxes>& candidates) const {
  if (std::ranges::count(candidates, BatchAxes{kShared}) == std::ssize(candidates))
    return std::nullopt;
  std::vector<size_t> choice(rows.size());
  for (int trial = 0; trial < kMostTrials; ++trial) {
    BatchAxes inputs;
    for (size_t i = 0; i < rows.size(); ++i) inputs.push_back(candidates[i][choice[i]]);
    try {
      if (std::optional<Layout> layout = try_layout(rows, inputs)) return layout;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::out_of_memory || error.code() == ErrorCode::device) throw;
    }
    if (!advance(choice, candidates)) break;
  }
  return std::nullopt;
}

// A step that sums over the rows, or picks one, mixes them even if no trial happens to show it. So
// all that the rows' values reach must grow with their number.
bool RowCalls::keeps_rows_apart(std::span<const Tensor> rows, const BatchAxes& inputs) const {
  Influence batched = 0;
  for (size_t i = 0; i < inputs.size(); ++i) batched |= inputs[i] != kShared ? influence_of(i) : 0;
  const auto sizes_for = [&](int64_t count) {
    std::map<int, int64_t> sizes;  // by slot
    Tensors some;
    for (const Tensor& all : rows) some.emplace_back(slice(all, 0, 0, count));
    at_once(some, inputs, [&](const Call& call, bool has_run) {
      const Instruction& step = call.step();
      if (!has_run || step.has_subgraphs || (step.influence & batched) == 0) return;
      for (const int slot : step.outputs) {
        if (slot != kNoSlot && call.frame().slots[slot].tensor.defined())
          sizes[slot] = call.frame().slots[slot].tensor.size() * (kTrialRows / count);
      }
    });
    return sizes;
  };
  // A step that only one of the runs takes, in a branch on a size, has nothing to be compared with.
  const std::map<int, int64_t> alone = sizes_for(1);
  return std::ranges::all_of(sizes_for(kTrialRows), [&](const auto& size) {
    return !alone.contains(size.first) || alone.at(size.first) == size.second;
  });
}

// Floats are drawn afresh, since real rows may all be alike. Integers may be ids or lengths, which
// must stay valid, so they repeat the one row that is given.
std::optional<RowCalls::Layout> RowCalls::try_layout(std::span<const Tensor> rows,
                                                     const BatchAxes& inputs) const {
  Random random(0);
  Tensors trial;
  for (size_t i = 0; i < rows.size(); ++i) {
    Shape shape = rows[i].shape();
    shape[0] = kTrialRows;
    trial.emplace_back(inputs[i] != kShared && is_floating(rows[i].dtype())
                           ? random_input(random, shape, rows[i].dtype()).to(rows[i].device())
                           : broadcast_to(rows[i], shape));
  }
  if (!keeps_rows_apart(trial, inputs)) return std::nullopt;
  const Tensors together = at_once(trial, inputs);
  const Tensors alone = in_turn(trial);
  // On a GPU, the batch size changes the last digits anyway.
  const double tolerance = graph_->lowered.device.is_cpu() ? 0 : 1e-4;
  Layout layout{inputs, {}};
  for (size_t i = 0; i < together.size(); ++i) {
    const Shape one = alone[i].shape().without_axis(0);
    const auto axis =
        static_cast<int>(std::ranges::mismatch(one, together[i].shape()).in1 - one.begin());
    if (axis >= together[i].rank() || !agree(parted(together[i], axis), alone[i], tolerance))
      return std::nullopt;
    layout.outputs.push_back(axis);
  }
  return layout;
}

}  // namespace nestrnn::internal::onnx
