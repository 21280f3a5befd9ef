#pragma once

#include <chrono>
#include <cstdint>
#include <list>
#include <unordered_map>
#include <vector>

#include "nestrnn/serve/streams.h"

namespace nestrnn::internal {

using Clock = std::chrono::steady_clock;

/// Hosts may take ids from their clients, who must not be able to choose ones that collide.
class StreamHash {
 public:
  StreamHash();

  size_t operator()(StreamId id) const noexcept {
    const uint64_t mixed = (id ^ seed_) * 0x9E3779B97F4A7C15;
    return mixed ^ (mixed >> 32);
  }

 private:
  uint64_t seed_;
};

/// Which streams are open, in the order of their last use, and the row that holds each one's state.
class StreamIndex {
 public:
  struct Entry {
    StreamId id;
    Clock::time_point last_used;
    int32_t row;
    bool is_initial = true;  // it is at the initial state, whatever its row holds
    bool has_nan = false;

    /// In milliseconds, since a very long time would overflow in nanoseconds.
    bool is_idle(Clock::time_point now, std::chrono::milliseconds time) const {
      return std::chrono::floor<std::chrono::milliseconds>(now - last_used) >= time;
    }
  };
  using Iterator = std::list<Entry>::iterator;

  /// The rows are 0 to `capacity` - 1.
  explicit StreamIndex(int64_t capacity);

  int64_t size() const { return std::ssize(entries_); }
  int64_t nan_count() const { return nan_count_; }
  bool contains(StreamId id) const { return by_id_.contains(id); }

  /// The stream that has been idle longest comes first.
  const std::list<Entry>& entries() const { return entries_; }
  std::vector<StreamId> ids() const;

  /// `at` throws not_found; `add` throws already_exists, or overloaded at the capacity.
  Iterator at(StreamId id) const;
  Iterator add(StreamId id, Clock::time_point now);

  void touch(Iterator entry, Clock::time_point now) noexcept;
  void set_has_nan(Iterator entry, bool has_nan) noexcept;
  void remove(StreamId id) noexcept;

 private:
  int64_t capacity_;
  int64_t nan_count_ = 0;
  std::list<Entry> entries_;
  std::unordered_map<StreamId, Iterator, StreamHash> by_id_;
  std::vector<int32_t> free_rows_;  // rows that closed streams gave back
};

}  // namespace nestrnn::internal
