#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <utility>

#include "nestrnn/core/spec.h"
#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/literals.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

namespace internal {
class CellImpl;
}

/// What a cell takes and gives in one step. Axis 0 of each leaf is the batch, and its size is
/// unknown: see `per_row`. A leaf of the output or state may also be a scalar, which all rows
/// share.
struct CellSpec {
  std::optional<Nest<TensorSpec>> input{};       ///< If absent, the cell checks its own input.
  Nest<TensorSpec> output;                       ///< The output of one step.
  Nest<TensorSpec> state = tuple<TensorSpec>();  ///< The state; empty by default.
};

/// The result of one step.
struct Step {
  Nest<Tensor> output;  ///< The output, which fits `CellSpec::output`.
  Nest<Tensor> state;   ///< The state to pass to the next step.
};

/// A class of your own converts to a Cell if it has the const methods `spec()` and `step(input,
/// state)`.
template <class T>
concept CellClass = requires(const T& cell, const Nest<Tensor>& nest) {
  { cell.spec() } -> std::convertible_to<CellSpec>;
  { cell.step(nest, nest) } -> std::convertible_to<Step>;
};

/// Maps an input and a state to an output and the next state. A Cell is an immutable, cheap handle
/// that holds no state of any sequence, so threads may share one if its step function allows.
class Cell {
 public:
  /// Computes one step for a batch. The state that it returns must match the given state in
  /// structure, shapes and dtypes.
  using StepFunction = std::function<Step(const Nest<Tensor>& input, const Nest<Tensor>& state)>;

  /// A custom cell. Throws if `step` is empty, or if a leaf of `spec` lacks its batch axis.
  Cell(CellSpec spec, StepFunction step);

  /// A custom cell that owns `object`, and calls its `spec` and `step` methods.
  template <CellClass T>
  Cell(T object) : Cell(shared(std::make_shared<const T>(std::move(object)))) {}

  /// The structure, shapes and dtypes of the cell's input, output and state.
  const CellSpec& spec() const;

  /// One step. The arguments and results are checked against the spec.
  Step operator()(const Nest<Tensor>& input, const Nest<Tensor>& state) const;

 private:
  friend class internal::CellImpl;

  explicit Cell(std::shared_ptr<const internal::CellImpl> impl) : impl_(std::move(impl)) {}

  template <class T>
  static Cell shared(const std::shared_ptr<const T>& object) {
    return {object->spec(), [object](const Nest<Tensor>& input, const Nest<Tensor>& state) -> Step {
              return object->step(input, state);
            }};
  }

  std::shared_ptr<const internal::CellImpl> impl_;
};

}  // namespace nestrnn
