#pragma once

#include <functional>
#include <mutex>
#include <span>
#include <unordered_map>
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

/// The implementation of Streams. Calls that use the state run one at a time. The index has a lock
/// of its own, which a batch doesn't hold while it runs.
class StreamTable {
 public:
  StreamTable(const Model& model, const StreamsOptions& options);

  static StreamTable& of(const Streams& streams);

  const Model& model() const { return model_; }

  /// Calls `action(index, now)` under the index's lock, once the streams that have timed out are
  /// gone. The action must not change a stream of the running batch.
  template <class Action>
  decltype(auto) with_index(const Action& action) {
    const std::scoped_lock lock(index_mutex_);
    return action(index_, drop_timed_out());
  }

  /// The same for an action that changes one stream. It waits if the stream is in the running
  /// batch.
  template <class Action>
  void with_stream(StreamId id, const Action& action) {
    if (const std::scoped_lock lock(index_mutex_); !is_running(id))
      return action(index_, drop_timed_out());
    const std::scoped_lock state_lock(state_mutex_);
    with_index(action);
  }

  /// A stream doesn't time out or expire between `hold` and `release`, which are called once for
  /// each queued chunk.
  void hold(StreamId id);
  void release(StreamId id) noexcept;

  std::vector<StreamId> expire(std::chrono::milliseconds idle);

  int64_t count_nan();

  /// These two take no lock.
  void prepare_plan(const Nest<Tensor>& inputs) const { session_.prepare_plan(inputs); }
  void prepare_for_chunk(const Nest<Tensor>& chunk) const {
    session_.prepare_for_chunk(chunk, model_.device());
  }

  /// Advances a batch. It never compiles, since all streams would wait: call `prepare_plan` first.
  /// A flush makes the outputs longer than the inputs.
  void step(const StreamStep& step, Nest<Tensor>& outputs);

  /// As in Streams, into `outputs`.
  void finish(std::span<const StreamId> ids, const Nest<Tensor>& inputs, const Tensor& lengths,
              Nest<Tensor>& outputs);

  /// Copies the state of these streams, or of all if no ids are given.
  StreamStates read(std::optional<std::span<const StreamId>> ids);

  /// Passes the streams' state to `keep`, and then closes them, with no step in between.
  void take(std::span<const StreamId> ids, const std::function<void(const StreamStates&)>& keep);

  /// Opens all these streams, or none.
  void add(const StreamStates& streams);
  void fork(StreamId original, StreamId copy);

 private:
  class PendingOpens;
  class RunningBatch;

  // These need the index's lock. `drop_timed_out` returns the current time.
  Clock::time_point drop_timed_out();
  bool is_running(StreamId id) const;
  bool is_in_use(StreamId id) const { return waiting_.contains(id) || is_running(id); }
  void check_distinct(std::span<const StreamId> ids);
  void find_rows(const StreamStep& step, PendingOpens& opens);
  /// Returns whether a plan ran on the rows in place. If not, the next state is in `result_`.
  bool run(const StreamStep& step, Nest<Tensor>& outputs);
  /// Fills `has_nan_` after a run. With `reject_nan`, throws if a continuing stream has NaN.
  void find_nan(const StreamStep& step, bool is_in_place);
  Nest<Tensor> state_of(std::span<const StreamId> ids) const;
  void add_locked(const StreamStates& streams, Clock::time_point now);

  Model model_;
  std::optional<std::chrono::milliseconds> idle_timeout_;
  bool rejects_nan_;

  std::mutex state_mutex_;  // taken first
  StateRows rows_;
  SessionImpl session_;

  std::mutex index_mutex_;
  StreamIndex index_;
  std::unordered_map<StreamId, int64_t, StreamHash> waiting_;  // the chunks in batchers
  std::vector<StreamId> sorted_ids_;                           // of the last call
  bool has_running_batch_ = false;

  // Kept from step to step, so that a step allocates nothing after warm-up.
  std::vector<StreamId> added_;
  std::vector<StreamIndex::Iterator> continuing_;
  std::vector<int64_t> sources_;
  std::vector<int64_t> destinations_;
  std::vector<int64_t> indices_;
  std::vector<bool> has_nan_;  // for each stream of the batch
  Nest<Tensor> state_;
  RnnResult result_;
};

}  // namespace nestrnn::internal
