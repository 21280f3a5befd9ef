#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/internal/stepper.h"
#include "nestrnn/serve/model.h"

namespace nestrnn::internal {

/// A row of state for each stream, as one tall tensor for each leaf, so that a batch is one gather
/// and one scatter on any device. A compiled plan works on the rows where they lie. On the CPU they
/// are rings. On a GPU each has two copies: a plan writes the spare one, and success swaps the two.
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

  /// Whether the model is one that may run `in_place`.
  bool suits_plans() const { return heads_.defined() || !sides_.empty(); }
  /// These rows for a plan, and those that its next state is for. `indices` is memory for the
  /// result to use.
  graph::StateRows in_place(std::span<const int64_t> rows, std::span<const int64_t> next_rows,
                            std::vector<int64_t>& indices) const;
  /// On a GPU, a copy of what a plan has written for these rows.
  Nest<Tensor> read_spare_copies(std::span<const int64_t> rows) const;
  /// On a GPU, makes what a plan has written for these rows their state.
  void swap_copies(std::span<const int64_t> rows) noexcept;

 private:
  int64_t index_of(int64_t row) const;
  Tensor indices_of(std::span<const int64_t> rows) const;
  std::span<int64_t> heads_of(int64_t row) const;
  /// Turns the row's rings until their heads are 0, which changes no value.
  void straighten(int64_t row) const;

  Device device_;
  Nest<Tensor> rows_;
  Tensor heads_;             // int64 [rows, leaves], or undefined
  std::vector<bool> sides_;  // which copy of each row is its state, if there are two
};

/// Sets each flag to whether that row of the state holds NaN. On a GPU it waits once.
void find_rows_with_nan(const Nest<Tensor>& state, std::vector<bool>& flags);

}  // namespace nestrnn::internal
