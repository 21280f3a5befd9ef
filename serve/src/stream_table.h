#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "serve/src/flush.h"
#include "serve/src/session_impl.h"
#include "serve/src/state_rows.h"
#include "serve/src/stream_index.h"

namespace nestrnn::internal {

struct StreamStep {
  std::span<const StreamId> ids;
  const Nest<Tensor>& inputs;
  const Tensor& lengths;
  std::span<const Boundaries> boundaries{};  // for each id, or none

  /// Called once the outputs are there. If it throws, no stream has advanced.
  std::function<void()> before_commit{};
};

struct StreamStates {
  std::vector<StreamId> ids;
  Nest<Tensor> state;  // a row for each
};

/// What stands behind Streams.
class StreamTable {
 public:
  StreamTable(const Model& model, const StreamsOptions& options);

  static StreamTable& of(const Streams& streams);

  const Model& model() const { return model_; }

  /// Calls `action(index, now)` under the lock, once the streams that have timed out are gone.
  template <class Action>
  decltype(auto) with_index(const Action& action) {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    while (idle_timeout_ && index_.size() > 0 &&
           index_.entries().front().is_idle(now, *idle_timeout_))
      index_.remove(index_.entries().front().id);
    return action(index_, now);
  }

  /// It takes no lock.
  void prepare_plan(const Nest<Tensor>& inputs, int leading_axes) const {
    session_.prepare_plan(inputs, leading_axes);
  }

  /// It never compiles, since all streams would wait: call `prepare_plan` first. A flush makes the
  /// outputs longer than the inputs.
  void step(const StreamStep& step, Nest<Tensor>& outputs);

  /// As in Streams, into `outputs`.
  void finish(std::span<const StreamId> ids, const Nest<Tensor>& inputs, const Tensor& lengths,
              Nest<Tensor>& outputs);

  /// Of all streams, if no ids are given.
  StreamStates read(std::optional<std::span<const StreamId>> ids);

  /// Opens all of them, or none.
  void add(const StreamStates& streams);
  void fork(StreamId original, StreamId copy);

 private:
  class Additions;

  void check_distinct(std::span<const StreamId> ids);
  void find_rows(const StreamStep& step, Additions& additions);
  /// Whether a plan has run on the rows where they lie. If not, the next state is in `result_`.
  bool run(const StreamStep& step, Nest<Tensor>& outputs);
  Nest<Tensor> state_of(std::span<const StreamId> ids) const;
  void add_locked(const StreamStates& streams, Clock::time_point now);

  Model model_;
  std::optional<std::chrono::milliseconds> idle_timeout_;
  std::mutex mutex_;
  StateRows rows_;
  StreamIndex index_;
  SessionImpl session_;

  // Kept from step to step, so that a warm one allocates nothing.
  std::vector<StreamId> sorted_ids_;
  std::vector<StreamIndex::Place> continuing_;
  std::vector<int64_t> sources_;
  std::vector<int64_t> destinations_;
  std::vector<int64_t> indices_;
  Nest<Tensor> state_;
  RnnResult result_;
};

}  // namespace nestrnn::internal
