#pragma once

#include <cstdint>
#include <span>

#include "nestrnn/serve/model.h"

namespace nestrnn::internal {

/// A row of state for each stream, as one tall tensor for each leaf, so that a batch is one gather
/// and one scatter on any device.
class StateRows {
 public:
  /// To read in the place of a stream that is at the initial state.
  static constexpr int64_t kInitial = -2;
  /// To write in the place of a stream that ends.
  static constexpr int64_t kNowhere = -1;

  /// `initial_state` is as in StreamsOptions.
  StateRows(const Model& model, int64_t capacity, const Nest<Tensor>& initial_state);

  /// Into the leaves of `state` that fit and have no other handle; it replaces the others.
  void read(std::span<const int64_t> rows, Nest<Tensor>& state) const;

  /// `state` is on the model's device. If this throws, no row has changed.
  void write(std::span<const int64_t> rows, const Nest<Tensor>& state);

 private:
  Tensor indices_of(std::span<const int64_t> rows) const;

  Device device_;
  Nest<Tensor> rows_;
};

}  // namespace nestrnn::internal
