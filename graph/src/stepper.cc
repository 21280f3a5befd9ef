#include "graph/internal/stepper.h"

#include <algorithm>
#include <cstring>

#include "core/internal/budgets.h"
#include "core/internal/nan.h"
#include "graph/internal/profile.h"

namespace nestrnn::internal::graph {
namespace {

int64_t row_bytes(const Port& port) { return port.size * port.element_bytes(); }

Ring ring_in(const StateRows& state, int64_t stream, size_t leaf, const Port& port) {
  const int64_t row = state.rows.empty() ? stream : state.rows[stream];
  return {raw(state.leaves[leaf]) + row * row_bytes(port),
          state.heads == nullptr ? 0 : state.heads[row * state.leaves.size() + leaf]};
}

// Makes element i of `to` what element i + shift of `from` is.
void shift_ring(const Port& port, const Ring& from, int64_t shift, Ring& to, bool may_move_head) {
  const int64_t head = floor_mod(from.head + shift, port.size);
  const int64_t cut = head * port.element_bytes();
  const int64_t bytes = row_bytes(port);
  to.head = from.data == to.data && may_move_head ? head : 0;
  if (from.data != to.data) {
    std::memcpy(to.data, from.data + cut, bytes - cut);
    std::memcpy(to.data + bytes - cut, from.data, cut);
  } else if (!may_move_head) {
    // The head stays 0. The elements that would wrap around are about to be overwritten.
    const int64_t distance = std::abs(shift) * port.element_bytes();
    std::memmove(to.data + (shift < 0 ? distance : 0), to.data + (shift < 0 ? 0 : distance),
                 bytes - distance);
  }
}

void write_ranges(const Port& port, const std::byte* values, const Ring& to) {
  const int64_t bytes = port.element_bytes();
  for (const auto [begin, count] : port.ranges) {
    const int64_t first = to.head + begin - (to.head + begin < port.size ? 0 : port.size);
    const int64_t before_end = std::min(count, port.size - first);
    std::memcpy(to.data + first * bytes, values, before_end * bytes);
    if (before_end < count)
      std::memcpy(to.data, values + before_end * bytes, (count - before_end) * bytes);
    values += count * bytes;
  }
}

}  // namespace

std::byte* Stepper::next_state(int64_t stream, size_t leaf) const {
  const Port& port = state_port(leaf);
  return parts_[outputs_ + leaf] + stream * port.used * port.element_bytes();
}

void Stepper::advance(int64_t stream, size_t leaf, Ring& to, bool may_move_head) const {
  const Port& port = state_port(leaf);
  if (port.size == 0) return;
  const Ring& from = states_[stream * leaves_ + leaf];
  if (!has_moved_[stream]) return shift_ring(port, from, 0, to, may_move_head);
  to.head = 0;
  if (port.shift) shift_ring(port, from, *port.shift, to, may_move_head);
  write_ranges(port, next_state(stream, leaf), to);
}

void Stepper::lay_out(const StateRows& state) {
  const std::vector<Port>& ports = plan_->ports().outputs;
  const auto for_each_part = [&](const auto& visit) {
    for (size_t i = 0; i < ports.size(); ++i) {
      visit(Shape{i < outputs_ ? steps_ : 1, batch_, ports[i].used, ports[i].element_bytes()}
                .elements());
    }
    for (size_t leaf = 0; leaf < leaves_ && steps_ > 1; ++leaf)
      visit(batch_ * row_bytes(state_port(leaf)));
  };
  int64_t total = 0;
  for_each_part([&](int64_t bytes) { total += round_up(bytes, 64); });
  std::byte* next = buffer_.reserve(total);
  parts_.clear();
  for_each_part(
      [&](int64_t bytes) { parts_.push_back(std::exchange(next, next + round_up(bytes, 64))); });

  has_moved_.assign(batch_, false);
  taken_.assign(batch_, 0);
  states_.clear();
  for (int64_t stream = 0; stream < batch_; ++stream) {
    for (size_t leaf = 0; leaf < leaves_; ++leaf)
      states_.push_back(ring_in(state, stream, leaf, state_port(leaf)));
  }
}

void Stepper::add_step(const Sequences& inputs, int64_t stream, int64_t t) {
  const Ports& ports = plan_->ports();
  const int64_t row = inputs.time_major ? t * batch_ + stream : stream * steps_ + t;
  for (size_t i = 0; i < inputs.leaves.size(); ++i)
    call_inputs_.push_back({raw(inputs.leaves[i]) + row * row_bytes(ports.inputs[i])});
  for (size_t i = 0; i < outputs_; ++i)
    call_outputs_.push_back(parts_[i] + row * row_bytes(ports.outputs[i]));
}

// Blocks come before single steps, and write the whole state into the stream's own copy.
void Stepper::add_state(int64_t stream, bool is_block) {
  for (size_t leaf = 0; leaf < leaves_; ++leaf) {
    const auto own_copy = [&] {
      return Ring{parts_[outputs_ + leaves_ + leaf] + stream * row_bytes(state_port(leaf))};
    };
    Ring& state = states_[stream * leaves_ + leaf];
    if (has_moved_[stream]) {
      Ring own = own_copy();
      advance(stream, leaf, own, true);
      state = own;
    }
    call_inputs_.push_back(state);
    if (is_block) state = own_copy();
    call_outputs_.push_back(is_block ? state.data : next_state(stream, leaf));
  }
  has_moved_[stream] = !is_block;
}

// Calls `plan`, which takes `steps` steps, until no stream has that many left.
void Stepper::run_while_steps_remain(const Plan& plan, int64_t steps, const Sequences& inputs,
                                     ThreadPool* pool) {
  while (true) {
    call_inputs_.clear();
    call_outputs_.clear();
    int64_t live = 0;
    for (int64_t i = 0; i < batch_; ++i) {
      const auto [stream, length] =
          inputs.lengths.empty() ? RowLength{i, steps_} : inputs.lengths[i];
      int64_t& taken = taken_[stream];
      if (length - taken < steps) continue;
      for (const int64_t end = taken + steps; taken < end; ++taken)
        add_step(inputs, stream, inputs.reverse ? length - 1 - taken : taken);
      add_state(stream, steps > 1);
      ++live;
    }
    if (live == 0) return;
    Deadline::check();
    executor_.run(plan, live, call_inputs_, call_outputs_, pool);
  }
}

void Stepper::run(StepPlans plans, const Sequences& inputs, const StateRows& state,
                  ThreadPool* pool) {
  plan_ = std::move(plans.step);
  steps_ = inputs.leaves[0].shape(inputs.time_major ? 0 : 1);
  batch_ = inputs.leaves[0].shape(inputs.time_major ? 1 : 0);
  leaves_ = state.leaves.size();
  outputs_ = plan_->ports().outputs.size() - leaves_;
  lay_out(state);
  for (size_t i = 0; i < outputs_ && !inputs.lengths.empty(); ++i)
    std::memset(parts_[i], 0, steps_ * batch_ * row_bytes(plan_->ports().outputs[i]));

  for (size_t i = 0; i < plans.blocks.size(); ++i) {
    if (plans.blocks[i] != nullptr && steps_ >= StepPlans::kBlockSteps[i])
      run_while_steps_remain(*plans.blocks[i], StepPlans::kBlockSteps[i], inputs, pool);
  }
  run_while_steps_remain(*plan_, 1, inputs, pool);
}

// Checks the last step's results. Earlier steps' results that remain in the state are in the
// stream's own copy, so that is checked too.
std::optional<bool> Stepper::computed_nan(int64_t stream) const {
  if (taken_[stream] == 0) return std::nullopt;
  for (size_t leaf = 0; leaf < leaves_; ++leaf) {
    const Port& port = state_port(leaf);
    const DType dtype = port.spec.dtype();
    if (has_moved_[stream] && has_nan(next_state(stream, leaf), port.used, dtype)) return true;
    if (taken_[stream] > 1 && (port.shift || !has_moved_[stream]) &&
        has_nan(states_[stream * leaves_ + leaf].data, port.size, dtype))
      return true;
  }
  return false;
}

void Stepper::write_outputs(Inputs outputs) const {
  for (size_t i = 0; i < outputs_; ++i)
    std::memcpy(raw(outputs[i]), parts_[i], byte_size(outputs[i]));
}

void Stepper::write_state(const StateRows& state) const {
  const Profile::Timer timer(Profile::current(), this, "write state back", {}, 1);
  for (int64_t stream = 0; stream < batch_; ++stream) {
    const int64_t row = state.rows.empty() ? stream : state.rows[stream];
    for (size_t leaf = 0; leaf < leaves_; ++leaf) {
      Ring to{raw(state.leaves[leaf]) + row * row_bytes(state_port(leaf))};
      advance(stream, leaf, to, state.heads != nullptr);
      if (state.heads != nullptr) state.heads[row * leaves_ + leaf] = to.head;
    }
  }
}

}  // namespace nestrnn::internal::graph
