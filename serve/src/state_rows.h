#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "graph/internal/stepper.h"
#include "nestrnn/serve/model.h"

namespace nestrnn::internal {

/// A row of state for each stream, as one tall tensor for each leaf, so that a batch is one gather
/// and one scatter on any device. A compiled plan works on the rows in place. On the CPU a row is a
/// ring buffer. On a GPU each row has two copies: a plan writes the spare one, and success swaps
/// the two.
class StateRows {
 public:
  /// The row to read for a stream that is at the initial state.
  static constexpr int64_t kInitial = -2;
  /// The row to write for a stream that ends.
  static constexpr int64_t kDiscard = -1;

  /// `initial_state` is as in StreamsOptions.
  StateRows(const Model& model, int64_t capacity, const Nest<Tensor>& initial_state);

  /// Gathers rows into `state`. Leaves that fit and have no other handle are reused; others are
  /// replaced.
  void read(std::span<const int64_t> rows, Nest<Tensor>& state) const;

  /// Scatters `state`, which is on the model's device, into rows. If this throws, no row has
  /// changed.
  void write(std::span<const int64_t> rows, const Nest<Tensor>& state);

  /// Whether the model is compiled, and so may run `in_place`.
  bool supports_in_place() const { return heads_.defined() || !current_copy_.empty(); }
  /// A view for a plan, which reads `rows` and computes the state of `next_rows`. The view points
  /// into `indices`.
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
  /// Rotates the row's ring buffers so that their heads are 0. The state they hold is unchanged.
  void unrotate_rings(int64_t row) const;

  Device device_;
  Nest<Tensor> rows_;
  Tensor heads_;                    // each ring's start: int64 [rows, leaves], or undefined
  std::vector<bool> current_copy_;  // which copy of each row is its state, if there are two
};

/// Sets each flag to whether that row of the state holds NaN. On a GPU it synchronises once.
void find_rows_with_nan(const Nest<Tensor>& state, std::vector<bool>& flags);

}  // namespace nestrnn::internal
