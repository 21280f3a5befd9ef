#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "nestrnn/rnn/cell.h"

namespace nestrnn {

/// Zeros for a batch. Each spec is a scalar, or has the batch as its only unknown size.
Nest<Tensor> zero_state(const Nest<TensorSpec>& state, int64_t batch_size, Device device = {});
Nest<Tensor> zero_state(const Cell& cell, int64_t batch_size, Device device = {});

struct TrainableInitialStateOptions {
  /// True for the leaves that are trained. By default, those of a floating-point dtype.
  std::optional<Nest<bool>> mask{};

  /// Gives the first value of a trained leaf, whose spec is [1, ...]. By default, and for the
  /// leaves that are not trained, it is the cell's first value: zeros, unless a graph has its own.
  std::function<Tensor(const TensorSpec& spec)> initializer{};

  Device device{};
};

/// One learned state that every row of a batch starts from. It refuses NaN. Threads may share
/// one that none of them assigns to.
class TrainableInitialState {
 public:
  explicit TrainableInitialState(const Cell& cell,
                                 const TrainableInitialStateOptions& options = {});

  /// From values that are known already: each leaf is [1, ...], or a scalar.
  explicit TrainableInitialState(Nest<Tensor> values, const std::optional<Nest<bool>>& mask = {});

  /// The values, repeated for each row of a batch.
  Nest<Tensor> operator()(int64_t batch_size) const;

  /// The same, with `parameters` in the place of the trained leaves: inside a `value_and_grad` over
  /// `parameters()`, only this form is allowed.
  Nest<Tensor> operator()(int64_t batch_size, const Nest<Tensor>& parameters) const;

  /// The trained leaves, with None for the others.
  Nest<Tensor> parameters() const;

  const Nest<Tensor>& values() const { return values_; }
  const Nest<bool>& mask() const { return mask_; }

  /// Takes the trained leaves from `values`. What it holds for the others is ignored.
  void assign(const Nest<Tensor>& values);

 private:
  Nest<Tensor> values_;
  Nest<bool> mask_;
};

}  // namespace nestrnn
