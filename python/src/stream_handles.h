// The library knows a stream by its id. A Python handle adds three rules: dropping it closes the
// stream, it never reaches a later stream with the same id, and its calls are ordered with the
// stream's chunks. None of this needs the GIL.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "nestrnn/serve/streams.h"

namespace nestrnn::python {

class StreamHandle;

class HandleTable : public std::enable_shared_from_this<HandleTable> {
 public:
  using Handles = std::span<const StreamHandle* const>;

  explicit HandleTable(Streams streams) : streams_(std::move(streams)) {}

  Streams& streams() { return streams_; }

  StreamHandle open(StreamId id);
  StreamHandle fork(const StreamHandle& original, StreamId id);
  std::vector<StreamHandle> import_state(const ArrayFile& file);

  /// It doesn't wait: a stream that has chunks in a batcher closes after the last of them.
  void close(const StreamHandle& handle) noexcept;

  /// Reserves streams for one call: waits for their earlier chunks, and holds back later ones.
  class Reservation {
   public:
    /// Throws if a stream is closed.
    Reservation(HandleTable& table, Handles handles);
    ~Reservation();
    Reservation(const Reservation&) = delete;
    Reservation& operator=(const Reservation&) = delete;

    const std::vector<StreamId>& ids() const { return ids_; }

   private:
    HandleTable& table_;
    std::vector<StreamId> ids_;
  };

  /// Call each once for every chunk in a batcher. `begin_chunk` throws if the stream is closed.
  void begin_chunk(const StreamHandle& handle);
  void end_chunk(StreamId id) noexcept;
  std::vector<StreamId> ids_with_chunks();

 private:
  struct Entry {
    uint64_t generation = 0;  // of the handle that owns the id
    int64_t chunks = 0;
    int64_t reservations = 0;

    bool is_in_use() const { return chunks > 0 || reservations > 0; }
  };
  using Lock = std::unique_lock<std::mutex>;

  Entry& entry_of(const StreamHandle& handle);
  void wait_until_closed(Lock& lock, StreamId id);
  void release(StreamId id, int64_t Entry::* count) noexcept;
  StreamHandle adopt(StreamId id);
  void drop(StreamId id) noexcept;

  Streams streams_;
  std::mutex mutex_;
  std::condition_variable released_;
  std::unordered_map<StreamId, Entry> entries_;
  std::set<StreamId> closing_;  // the entries that are closed, and still in use
  uint64_t generations_ = 0;
};

class StreamHandle {
 public:
  StreamHandle(StreamHandle&&) noexcept = default;
  StreamHandle& operator=(StreamHandle&&) = delete;
  ~StreamHandle() { close(); }

  StreamId id() const { return id_; }
  void close() const noexcept {
    if (table_ != nullptr) table_->close(*this);
  }

 private:
  friend class HandleTable;

  StreamHandle(std::shared_ptr<HandleTable> table, StreamId id, uint64_t generation)
      : table_(std::move(table)), id_(id), generation_(generation) {}

  std::shared_ptr<HandleTable> table_;
  StreamId id_;
  uint64_t generation_;
};

}  // namespace nestrnn::python
