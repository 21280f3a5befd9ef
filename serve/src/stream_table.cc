#include "serve/src/stream_table.h"

#include <algorithm>

#include "nest/internal/checks.h"
#include "rnn/internal/run.h"

namespace nestrnn::internal {
namespace {

constexpr int64_t kMaxCapacity = 1'000'000'000;

Model checked(Model model, const StreamsOptions& options) {
  require(options.capacity >= 1 && options.capacity <= kMaxCapacity,
          "expected a capacity of 1 to {}, got {}", kMaxCapacity, options.capacity);
  require(!options.idle_timeout || options.idle_timeout->count() > 0,
          "expected an idle_timeout above zero");
  if (needs_whole_sequence(model.cell())) {
    fail(ErrorCode::unsupported,
         "a bidirectional model can't be streamed: each step needs those that come after it");
  }
  const auto check_rows_of = [](std::string_view root, const Nest<TensorSpec>& specs) {
    for (size_t i = 0; i < specs.leaves().size(); ++i) {
      if (has_rows(specs.leaves()[i])) continue;
      fail(ErrorCode::unsupported,
           "{} has no batch axis, so all streams would share it; give it one with per_row",
           leaf_name(root, specs.structure(), i));
    }
  };
  check_rows_of("state", model.cell().spec().state);
  check_rows_of("output", model.cell().spec().output);
  return model;
}

int64_t source_row(const StreamIndex::Entry& entry) {
  return entry.is_initial ? StateRows::kInitial : entry.row;
}

}  // namespace

// The streams that a call has opened. The destructor closes them again, unless `keep` was called.
class StreamTable::PendingOpens {
 public:
  PendingOpens(StreamTable& table, Clock::time_point now, size_t max_count)
      : table_(table), now_(now) {
    table.added_.reserve(max_count);
  }
  PendingOpens(const PendingOpens&) = delete;
  PendingOpens& operator=(const PendingOpens&) = delete;
  ~PendingOpens() {
    for (const StreamId id : table_.added_) table_.index_.remove(id);
    table_.added_.clear();
  }

  StreamIndex::Iterator add(StreamId id) {
    const auto entry = table_.index_.add(id, now_);
    table_.added_.push_back(id);
    return entry;
  }
  void keep() { table_.added_.clear(); }

 private:
  StreamTable& table_;
  Clock::time_point now_;
};

// Unlocks the index while a batch runs. WhileWaiting other calls don't change the streams in
// `sorted_ids_`.
class StreamTable::RunningBatch {
 public:
  explicit RunningBatch(StreamTable& table) : table_(table) {
    table.has_running_batch_ = true;
    table.index_mutex_.unlock();
  }
  RunningBatch(const RunningBatch&) = delete;
  RunningBatch& operator=(const RunningBatch&) = delete;
  ~RunningBatch() {
    table_.index_mutex_.lock();
    table_.has_running_batch_ = false;
  }

 private:
  StreamTable& table_;
};

StreamTable::StreamTable(const Model& model, const StreamsOptions& options)
    : model_(checked(model, options)),
      idle_timeout_(options.idle_timeout),
      rejects_nan_(options.reject_nan),
      rows_(model, options.capacity, options.initial_state),
      session_(model, options.session),
      index_(options.capacity) {}

StreamTable& StreamTable::of(const Streams& streams) {
  require(streams.table_ != nullptr, "this Streams was moved from");
  return *streams.table_;
}

bool StreamTable::is_running(StreamId id) const {
  return has_running_batch_ && std::ranges::binary_search(sorted_ids_, id);
}

Clock::time_point StreamTable::drop_timed_out() {
  const Clock::time_point now = Clock::now();
  while (idle_timeout_ && index_.size() > 0 &&
         index_.entries().front().is_idle(now, *idle_timeout_)) {
    const StreamId id = index_.entries().front().id;
    is_in_use(id) ? index_.touch(index_.at(id), now) : index_.remove(id);
  }
  return now;
}

void StreamTable::hold(StreamId id) {
  with_index([&](const StreamIndex&, Clock::time_point) { ++waiting_[id]; });
}

void StreamTable::release(StreamId id) noexcept {
  const std::scoped_lock lock(index_mutex_);
  const auto found = waiting_.find(id);
  if (--found->second == 0) waiting_.erase(found);
}

std::vector<StreamId> StreamTable::expire(std::chrono::milliseconds idle) {
  return with_index([&](StreamIndex& index, Clock::time_point now) {
    std::vector<StreamId> ids;
    for (const StreamIndex::Entry& entry : index.entries()) {
      if (!entry.is_idle(now, idle)) break;
      if (!is_in_use(entry.id)) ids.push_back(entry.id);
    }
    for (const StreamId id : ids) index.remove(id);
    return ids;
  });
}

void StreamTable::check_distinct(std::span<const StreamId> ids) {
  sorted_ids_.assign(ids.begin(), ids.end());
  std::ranges::sort(sorted_ids_);
  const auto twice = std::ranges::adjacent_find(sorted_ids_);
  if (twice != sorted_ids_.end())
    fail(ErrorCode::invalid_argument, "stream {} is named twice in one call", *twice);
}

void StreamTable::find_rows(const StreamStep& step, PendingOpens& opens) {
  continuing_.clear();
  sources_.clear();
  destinations_.clear();
  has_nan_.clear();
  for (size_t i = 0; i < step.ids.size(); ++i) {
    const StreamId id = step.ids[i];
    const auto [starts, ends] = step.boundaries.empty() ? Boundaries() : step.boundaries[i];
    if (starts && ends) {
      sources_.push_back(StateRows::kInitial);
      destinations_.push_back(StateRows::kDiscard);
      has_nan_.push_back(false);
      continue;
    }
    const auto entry = starts && !index_.contains(id) ? opens.add(id) : index_.at(id);
    sources_.push_back(starts ? StateRows::kInitial : source_row(*entry));
    destinations_.push_back(ends ? StateRows::kDiscard : entry->row);
    has_nan_.push_back(!starts && entry->has_nan);
    if (!ends) continuing_.push_back(entry);
  }
}

bool StreamTable::run(const StreamStep& step, Nest<Tensor>& outputs) {
  const Nest<Tensor> inputs = step.inputs;  // which may be the same nest as `outputs`
  check_device("inputs", inputs, model_.device());
  for (size_t i = 0; i < inputs.leaves().size(); ++i) {
    const Tensor& leaf = inputs.leaves()[i];
    if (!leaf.defined() || leaf.rank() < 2 || leaf.shape(1) != std::ssize(step.ids))
      fail_leaf("inputs", inputs, i, fmt::format("[steps, {} streams, ...]", step.ids.size()));
  }
  bool is_in_place = false;
  std::swap(outputs, result_.outputs);
  try {
    // A flush edits the state first, so it works on a copy, which a failure can drop.
    const bool flushes = needs_flush(model_, step.boundaries);
    is_in_place = !flushes && rows_.supports_in_place() &&
                  session_.run_on_rows(result_, inputs, step.lengths,
                                       rows_.in_place(sources_, destinations_, indices_));
    if (flushes) {
      rows_.read(sources_, state_);
      session_.run_flushed(result_, inputs, state_, [&] {
        return add_flush(model_, inputs, step.lengths, step.boundaries, state_);
      });
    } else if (!is_in_place) {
      rows_.read(sources_, state_);
      session_.run_into(result_, inputs, {.lengths = step.lengths, .initial_state = state_});
    }
  } catch (...) {
    std::swap(outputs, result_.outputs);
    throw;
  }
  std::swap(outputs, result_.outputs);
  return is_in_place;
}

void StreamTable::find_nan(const StreamStep& step, bool is_in_place) {
  const bool is_on_cpu = model_.device().is_cpu();
  if (!is_on_cpu && !rejects_nan_) return;  // it would cost a synchronisation
  if (!is_in_place) {
    find_rows_with_nan(result_.state, has_nan_);
  } else if (!is_on_cpu) {
    find_rows_with_nan(rows_.read_spare_copies(destinations_), has_nan_);
  } else {
    for (int64_t i = 0; i < std::ssize(has_nan_); ++i)
      has_nan_[i] = session_.stepper().computed_nan(i).value_or(has_nan_[i]);
  }
  for (size_t i = 0; rejects_nan_ && i < has_nan_.size(); ++i) {
    require(!has_nan_[i] || destinations_[i] == StateRows::kDiscard,
            "stream {}: this chunk would put NaN into its state (reject_nan)", step.ids[i]);
  }
}

int64_t StreamTable::count_nan() {
  if (model_.device().is_cpu())
    return with_index(
        [](const StreamIndex& index, Clock::time_point) { return index.nan_count(); });
  constexpr size_t kStreamsAtOnce = 1024;
  const std::scoped_lock state_lock(state_mutex_);
  return with_index([&](const StreamIndex& index, Clock::time_point) {
    const std::vector<StreamId> ids = index.ids();
    int64_t count = 0;
    for (size_t first = 0; first < ids.size(); first += kStreamsAtOnce) {
      std::vector<bool> found(std::min(kStreamsAtOnce, ids.size() - first));
      find_rows_with_nan(state_of(std::span(ids).subspan(first, found.size())), found);
      count += std::ranges::count(found, true);
    }
    return count;
  });
}

void StreamTable::step(const StreamStep& step, Nest<Tensor>& outputs) {
  const std::scoped_lock state_lock(state_mutex_);
  with_index([&](StreamIndex& index, Clock::time_point start) {
    check_distinct(step.ids);
    PendingOpens opens(*this, start, step.boundaries.size());
    find_rows(step, opens);
    {
      const RunningBatch running(*this);
      const bool is_in_place = run(step, outputs);
      find_nan(step, is_in_place);
      if (step.before_commit) step.before_commit();
      if (!is_in_place) {
        rows_.write(destinations_, result_.state);
      } else if (model_.device().is_cpu()) {
        session_.stepper().write_state(rows_.in_place(destinations_, {}, indices_));
      } else {
        rows_.swap_copies(destinations_);
      }
    }

    opens.keep();
    const Clock::time_point now = Clock::now();
    for (size_t i = 0, next = 0; i < step.ids.size(); ++i) {
      if (destinations_[i] == StateRows::kDiscard) {
        index.remove(step.ids[i]);
        continue;
      }
      const auto entry = continuing_[next++];
      entry->is_initial = false;
      index.set_has_nan(entry, has_nan_[i]);
      index.touch(entry, now);
    }
  });
}

void StreamTable::finish(std::span<const StreamId> ids, const Nest<Tensor>& inputs,
                         const Tensor& lengths, Nest<Tensor>& outputs) {
  prepare_plan(inputs);
  const std::vector<Boundaries> boundaries(ids.size(), {.ends = true});
  step({ids, inputs, lengths, boundaries}, outputs);
}

Nest<Tensor> StreamTable::state_of(std::span<const StreamId> ids) const {
  std::vector<int64_t> rows;
  rows.reserve(ids.size());
  for (const StreamId id : ids) rows.push_back(source_row(*index_.at(id)));
  Nest<Tensor> state;
  rows_.read(rows, state);
  return state;
}

StreamStates StreamTable::read(std::optional<std::span<const StreamId>> ids) {
  const std::scoped_lock state_lock(state_mutex_);
  return with_index([&](const StreamIndex& index, Clock::time_point) {
    StreamStates streams;
    if (ids) {
      check_distinct(*ids);
      streams.ids.assign(ids->begin(), ids->end());
    } else {
      streams.ids = index.ids();
    }
    streams.state = state_of(streams.ids);
    return streams;
  });
}

void StreamTable::take(std::span<const StreamId> ids,
                       const std::function<void(const StreamStates&)>& keep) {
  const std::scoped_lock state_lock(state_mutex_);
  with_index([&](StreamIndex& index, Clock::time_point) {
    check_distinct(ids);
    keep({{ids.begin(), ids.end()}, state_of(ids)});
    for (const StreamId id : ids) index.remove(id);
  });
}

void StreamTable::add_locked(const StreamStates& streams, Clock::time_point now) {
  PendingOpens opens(*this, now, streams.ids.size());
  std::vector<int64_t> rows;
  rows.reserve(streams.ids.size());
  std::vector<bool> has_nan(streams.ids.size());
  find_rows_with_nan(streams.state, has_nan);
  for (const StreamId id : streams.ids) {
    const auto entry = opens.add(id);
    entry->is_initial = false;
    index_.set_has_nan(entry, has_nan[rows.size()]);
    rows.push_back(entry->row);
  }
  rows_.write(rows, streams.state);
  opens.keep();
}

void StreamTable::add(const StreamStates& streams) {
  const std::scoped_lock state_lock(state_mutex_);
  with_index([&](const StreamIndex&, Clock::time_point now) { add_locked(streams, now); });
}

void StreamTable::fork(StreamId original, StreamId copy) {
  const std::scoped_lock state_lock(state_mutex_);
  with_index([&](const StreamIndex&, Clock::time_point now) {
    add_locked({{copy}, state_of({&original, 1})}, now);
  });
}

}  // namespace nestrnn::internal
