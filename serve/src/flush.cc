#include "serve/src/flush.h"

#include <algorithm>
#include <vector>

#include "io/internal/loaded_cell.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "rnn/internal/run.h"

namespace nestrnn::internal {
namespace {

size_t find_leaf(const std::vector<std::string>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  require(found != names.end(), "the model has a delay, and no {} to flush it by", printable(name));
  return found - names.begin();
}

// The run checks the inputs too, but only after the flush has changed their shapes.
void check_inputs(const Model& model, const Nest<Tensor>& inputs) {
  const Nest<TensorSpec> specs = model.cell().spec().input.value_or(tuple<TensorSpec>());
  check_structure("inputs", specs.structure(), inputs.structure());
  for (size_t i = 0; i < inputs.leaves().size(); ++i) {
    const TensorSpec& step = specs.leaves()[i];
    const TensorSpec expected(step.shape().with_axis(0, inputs.leaves()[0].shape(0)), step.dtype());
    if (!expected.accepts(inputs.leaves()[i])) fail_leaf("inputs", inputs, i, to_string(expected));
  }
}

int64_t steps_per_call(const Model& model, const Nest<Tensor>& inputs) {
  const auto& [name, axis] = *model.timing().inputs.begin();
  const size_t leaf = find_leaf(model.input_names(), name);
  const int64_t steps = inputs.leaves()[leaf].shape(2 + axis);
  if (steps == 0) fail_leaf("inputs", inputs, leaf, "a step or more in each call, to flush by");
  return steps;
}

// Zeros can stand for steps after the end, but not for a sample rate or a speaker.
void check_zeros_can_flush(const Model& model) {
  for (const std::string& name : model.input_names()) {
    require(model.timing().inputs.contains(name),
            "a stream's last chunk needs a call for the flush to repeat, since {} has no time axis",
            printable(name));
  }
}

// Gathers from x [T, B, ...], flattened to T * B calls. The index T * B gives zeros.
Tensor gather_calls(const Tensor& x, const Tensor& indices) {
  Shape shape = x.shape().without_axis(0);
  shape[0] = x.shape(0) * x.shape(1);
  const Tensor calls = reshape(x, shape);
  shape[0] = 1;
  return gather(concat({calls, zeros(shape, x.dtype(), x.device())}, 0), indices);
}

// `steps` is negative for a row whose stream does not end.
void mark_ends(const Model& model, const Tensor& steps, Nest<Tensor>& state) {
  const Tensor& position = state.leaves()[find_leaf(model.state_names(), kPositionLeaf)];
  Tensor& end = state.leaves()[find_leaf(model.state_names(), kEndLeaf)];
  end = where(less(steps, 0), end, position + steps);
}

}  // namespace

bool needs_flush(const Model& model, std::span<const Boundaries> boundaries) {
  return model.timing().delay > 0 && std::ranges::any_of(boundaries, &Boundaries::ends);
}

FlushedBatch add_flush(const Model& model, const Nest<Tensor>& inputs, const Tensor& lengths,
                       std::span<const Boundaries> boundaries, Nest<Tensor>& state) {
  check_inputs(model, inputs);
  const int64_t given = inputs.leaves()[0].shape(0);
  const int64_t batch = std::ssize(boundaries);
  const int64_t steps = steps_per_call(model, inputs);
  const int64_t flush = (model.timing().delay + steps - 1) / steps;
  Lengths checked;
  checked.assign(lengths, given, batch);
  std::vector<int64_t> calls = checked.spans(Device::cpu()).to_vector<int64_t>();

  std::vector<int64_t> last_steps(batch, -1);
  Tensor sources = full({given + flush, batch}, given * batch, DType::int64);
  const std::span<int64_t> source = sources.mutable_data<int64_t>();
  for (int64_t row = 0; row < batch; ++row) {
    const int64_t own = calls[row];
    if (boundaries[row].ends) {
      if (own == 0) check_zeros_can_flush(model);
      last_steps[row] = own * steps;
      calls[row] += flush;
    }
    for (int64_t t = 0; own > 0 && t < calls[row]; ++t)
      source[t * batch + row] = std::min(t, own - 1) * batch + row;
  }
  mark_ends(model, Tensor::of<int64_t>(last_steps, {batch}).to(model.device()), state);
  const Tensor indices = sources.to(model.device());
  return {map_structure([&](const Tensor& x) { return gather_calls(x, indices); }, inputs),
          Tensor::of<int64_t>(calls, {batch})};
}

}  // namespace nestrnn::internal
