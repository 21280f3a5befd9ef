#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "graph/internal/executor.h"

namespace nestrnn::internal::graph {

/// The state of a batch: some rows of contiguous leaves [rows, ...].
struct StateRows {
  Inputs leaves;
  std::span<const int64_t> rows{};  // for each stream; empty if row b is stream b's
  /// [rows, leaves]: ring buffer heads. If given, state that shifts moves its head, not its data.
  int64_t* heads = nullptr;
  /// On a GPU: other rows of the same leaves, one for each stream, that get its next state.
  std::span<const int64_t> next_rows{};
};

struct Sequences {
  Inputs leaves;  // contiguous [T, B, ...], or [B, T, ...]
  bool time_major = true;
  bool reverse = false;
  std::span<const RowLength> lengths{};  // longest first; none if every stream has all the steps
};

/// Runs a batch of streams through a stateful plan, step by step. It writes none of the caller's
/// memory until all the streams have succeeded, and the writing can't fail.
class Stepper {
 public:
  void run(StepPlans plans, const Sequences& inputs, const StateRows& state, ThreadPool* pool);

  /// After a run: copies the outputs into contiguous tensors with the leading axes of the inputs.
  void write_outputs(Inputs outputs) const;
  /// After a run: whether the newly computed part of this stream's state holds NaN. Empty if the
  /// stream took no step.
  std::optional<bool> computed_nan(int64_t stream) const;
  /// After a run: writes the new state. The state that the run read must be unchanged since. A
  /// stream may overwrite its own row.
  void write_state(const StateRows& state) const;

 private:
  void lay_out(const StateRows& state);
  void run_while_steps_remain(const Plan& plan, int64_t steps, const Sequences& inputs,
                              ThreadPool* pool);
  void add_step(const Sequences& inputs, int64_t stream, int64_t t);
  void add_state(int64_t stream, bool is_block);
  void advance(int64_t stream, size_t leaf, Ring& to, bool may_move_head) const;
  const Port& state_port(size_t leaf) const { return plan_->ports().outputs[outputs_ + leaf]; }
  std::byte* next_state(int64_t stream, size_t leaf) const;

  Executor executor_;
  std::shared_ptr<const Plan> plan_;
  int64_t steps_ = 0;
  int64_t batch_ = 0;
  size_t outputs_ = 0;  // the number of outputs that are not state
  size_t leaves_ = 0;

  // Holds each output [T, B, ...], each state leaf's newly computed ranges [B, ...], and for a run
  // of several steps each whole leaf [B, ...].
  Buffer buffer_;
  std::vector<std::byte*> parts_;
  std::vector<Ring> states_;     // [B, leaves]: what the last call of each stream read
  std::vector<bool> has_moved_;  // whether a stream has taken a step since `states_`
  std::vector<int64_t> taken_;   // the steps that each stream has taken so far
  std::vector<Ring> call_inputs_;
  std::vector<std::byte*> call_outputs_;
};

}  // namespace nestrnn::internal::graph
