#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "nestrnn/rnn/cell.h"

namespace nestrnn {

/// Zeros for a batch. Each spec is a scalar, or has the batch as its only unknown size.
Nest<Tensor> zero_state(const Nest<TensorSpec>& state, int64_t batch_size, Device device = {});
/// Zeros for a batch, shaped like the state of `cell`.
Nest<Tensor> zero_state(const Cell& cell, int64_t batch_size, Device device = {});

/// Options of TrainableInitialState.
struct TrainableInitialStateOptions {
  /// True for the leaves that are trained. By default, those of a floating-point dtype.
  std::optional<Nest<bool>> mask{};

  /// Returns the starting value of a trained leaf, whose spec is [1, ...]. By default, and for
  /// leaves that are not trained, the value is the cell's initial state: zeros, unless a graph has
  /// its own.
  std::function<Tensor(const TensorSpec& spec)> initializer{};

  Device device{};  ///< Where the values are kept.
};

/// One learned state that every row of a batch starts from. Values with NaN are rejected. Threads
/// may share the object as long as none of them calls `assign`.
class TrainableInitialState {
 public:
  /// A state that fits `cell`, with the starting values that `options` chooses.
  explicit TrainableInitialState(const Cell& cell,
                                 const TrainableInitialStateOptions& options = {});

  /// From values that are known already: each leaf is [1, ...], or a scalar.
  explicit TrainableInitialState(Nest<Tensor> values, const std::optional<Nest<bool>>& mask = {});

  /// The values, repeated for each row of a batch.
  Nest<Tensor> operator()(int64_t batch_size) const;

  /// The values repeated for each row, with the trained leaves taken from `parameters`. Inside a
  /// `value_and_grad` over `parameters()`, only this overload is allowed.
  Nest<Tensor> operator()(int64_t batch_size, const Nest<Tensor>& parameters) const;

  /// The trained leaves, with None for the others.
  Nest<Tensor> parameters() const;

  /// All the leaves, trained or not: each is [1, ...], or a scalar.
  const Nest<Tensor>& values() const { return values_; }
  /// True for the leaves that are trained.
  const Nest<bool>& mask() const { return mask_; }

  /// Replaces the trained leaves with those of `values`, whose other leaves are ignored.
  void assign(const Nest<Tensor>& values);

 private:
  Nest<Tensor> values_;
  Nest<bool> mask_;
};

}  // namespace nestrnn
