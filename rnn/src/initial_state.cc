#include "nestrnn/rnn/initial_state.h"

#include <algorithm>

#include "core/internal/trace.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/specs.h"
#include "rnn/src/cell_impl.h"
#include "rnn/src/steps.h"

namespace nestrnn {

using namespace internal;

namespace {

constexpr std::string_view kTrainable = "TrainableInitialState";

Nest<bool> checked_mask(const Nest<TensorSpec>& specs, const std::optional<Nest<bool>>& mask) {
  Nest<bool> floating =
      map_structure([](const TensorSpec& spec) { return is_floating(spec.dtype()); }, specs);
  if (!mask) return floating;
  check_structure("mask", specs.structure(), mask->structure());
  for (size_t i = 0; i < floating.leaves().size(); ++i) {
    if (floating.leaves()[i] || !mask->leaves()[i]) continue;
    fail(ErrorCode::invalid_argument, "{}: {} can't be trained: it is no floating-point leaf",
         leaf_name("mask", specs.structure(), i), specs.leaves()[i]);
  }
  return *mask;
}

Nest<Tensor> repeated(const Nest<Tensor>& rows, int64_t batch_size) {
  require(batch_size >= 0, "{}: expected a batch size of 0 or more, got {}", kTrainable,
          batch_size);
  const auto repeat = [&](const Tensor& row) {
    return broadcast_to(row, with_batch(spec_of(row), batch_size).shape()).contiguous();
  };
  return map_structure(repeat, rows);
}

Nest<Tensor> fill_with_zeros(const Nest<TensorSpec>& specs, Nest<Tensor> state, int64_t batch,
                             Device device) {
  for (size_t i = 0; i < state.leaves().size(); ++i) {
    if (state.leaves()[i].defined()) continue;
    const TensorSpec spec = with_batch(specs.leaves()[i], batch);
    if (std::ranges::count(spec.shape(), kUnknown) > 0) {
      fail(ErrorCode::invalid_argument, "{}: can't make zeros for {}, which has an unknown size",
           leaf_name("state", specs.structure(), i), spec);
    }
    state.leaves()[i] = zeros(spec.shape(), spec.dtype(), device);
  }
  return state;
}

}  // namespace

void internal::check_initial_state(std::string_view root, const Nest<TensorSpec>& specs,
                                   const Nest<Tensor>& state, int64_t batch, Device device) {
  if (is_none(state)) return;
  check_structure(root, specs.structure(), state.structure());
  for (size_t i = 0; i < state.leaves().size(); ++i) {
    const TensorSpec& spec = specs.leaves()[i];
    if (state.leaves()[i].defined() && !fits(spec, batch, state.leaves()[i])) {
      fail_leaf(root, state, i, to_string(with_batch(spec, batch)));
    }
  }
  check_device(root, state, device);
}

Nest<Tensor> internal::complete_state(const Cell& cell, const Nest<Tensor>& state, int64_t batch,
                                      Device device) {
  const Nest<TensorSpec>& specs = cell.spec().state;
  Nest<Tensor> result = is_none(state) ? none_like(specs.structure()) : state;
  if (std::ranges::all_of(result.leaves(), &Tensor::defined)) return result;
  const Nest<Tensor> first = CellImpl::of(cell).initial_row();
  for (size_t i = 0; Tensor & leaf : result.leaves()) {
    const Tensor& row = first.leaves()[i++];
    if (leaf.defined() || !row.defined()) continue;
    // A copy, since the result may be handed out and written to.
    leaf = broadcast_to(row.to(device), with_batch(spec_of(row), batch).shape()).clone();
  }
  return fill_with_zeros(specs, std::move(result), batch, device);
}

Nest<Tensor> zero_state(const Nest<TensorSpec>& state, int64_t batch_size, Device device) {
  return with_context("zero_state", [&] {
    require(batch_size >= 0, "expected a batch size of 0 or more, got {}", batch_size);
    check_batch_axis("state", state, true);
    return fill_with_zeros(state, none_like(state.structure()), batch_size, device);
  });
}

Nest<Tensor> zero_state(const Cell& cell, int64_t batch_size, Device device) {
  return zero_state(cell.spec().state, batch_size, device);
}

TrainableInitialState::TrainableInitialState(const Cell& cell,
                                             const TrainableInitialStateOptions& options)
    : TrainableInitialState(complete_state(cell, {}, 1, options.device), options.mask) {
  if (!options.initializer) return;
  const auto initial_value = [&](const Tensor& own, bool trained) {
    return trained ? options.initializer(spec_of(own)).to(options.device) : own;
  };
  assign(map_structure(initial_value, values_, mask_));
}

TrainableInitialState::TrainableInitialState(Nest<Tensor> values,
                                             const std::optional<Nest<bool>>& mask)
    : values_(std::move(values)) {
  with_context(kTrainable, [&] {
    for (size_t i = 0; i < values_.leaves().size(); ++i) {
      const Tensor& leaf = values_.leaves()[i];
      if (!leaf.defined() || (leaf.rank() > 0 && leaf.shape(0) != 1)) {
        fail_leaf("values", values_, i, "one row, as [1, ...], or a scalar");
      }
    }
    check_no_nan("values", values_);
    mask_ = checked_mask(specs_of(values_), mask);
  });
}

Nest<Tensor> TrainableInitialState::operator()(int64_t batch_size) const {
  require(std::ranges::none_of(values_.leaves(), is_being_differentiated),
          "{}: its own values get no gradient; inside value_and_grad, give it the function's "
          "argument, as in state(batch_size, parameters)",
          kTrainable);
  return repeated(values_, batch_size);
}

Nest<Tensor> TrainableInitialState::operator()(int64_t batch_size,
                                               const Nest<Tensor>& parameters) const {
  TrainableInitialState trial = *this;
  trial.assign(parameters);
  return repeated(trial.values_, batch_size);
}

Nest<Tensor> TrainableInitialState::parameters() const {
  return map_structure([](const Tensor& value, bool trained) { return trained ? value : Tensor(); },
                       values_, mask_);
}

void TrainableInitialState::assign(const Nest<Tensor>& values) {
  with_context(kTrainable, [&] {
    check_structure("values", values_.structure(), values.structure());
    const auto select = [](const Tensor& old, const Tensor& fresh, bool trained) {
      return trained ? fresh : old;
    };
    Nest<Tensor> next = map_structure(select, values_, values, mask_);
    check_alike("values", values_, next);
    check_no_nan("values", next);
    values_ = std::move(next);
  });
}

}  // namespace nestrnn
