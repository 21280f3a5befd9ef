#include "stream_handles.h"

#include "errors.h"

namespace nestrnn::python {

HandleTable::Entry& HandleTable::entry_of(const StreamHandle& handle) {
  if (handle.table_.get() != this)
    fail(ErrorCode::invalid_argument, "stream {} belongs to another Streams", handle.id());
  const auto found = entries_.find(handle.id());
  if (found == entries_.end() || found->second.generation != handle.generation_ ||
      found->second.is_closed)
    fail(ErrorCode::not_found, "stream {} is not open: it was closed or expired", handle.id());
  return found->second;
}

void HandleTable::wait_for_chunks(Lock& lock, StreamId id) {
  chunks_ended_.wait(lock, [&] {
    const auto found = entries_.find(id);
    return found == entries_.end() || found->second.chunks == 0;
  });
}

// An entry that is there already is that of a stream which expired.
StreamHandle HandleTable::adopt(StreamId id) {
  Entry& entry = entries_[id];
  entry.generation = ++generations_;
  entry.is_closed = false;
  return {shared_from_this(), id, entry.generation};
}

void HandleTable::drop(StreamId id) noexcept {
  entries_.erase(id);
  try {
    if (streams_.contains(id)) streams_.close(id);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): it has timed out just now
  }
}

StreamHandle HandleTable::open(StreamId id) {
  Lock lock(mutex_);
  wait_for_chunks(lock, id);
  streams_.open(id);
  return adopt(id);
}

StreamHandle HandleTable::fork(const StreamHandle& original, StreamId id) {
  Lock lock(mutex_);
  wait_for_chunks(lock, id);
  wait_for_chunks(lock, original.id());
  entry_of(original);
  streams_.fork(original.id(), id);
  return adopt(id);
}

std::vector<StreamHandle> HandleTable::import_state(const ArrayFile& file) {
  std::vector<StreamHandle> handles;  // before the lock, since destroying one takes that
  const Lock lock(mutex_);
  const std::vector<StreamId> ids = streams_.import_state(file);
  handles.reserve(ids.size());
  for (const StreamId id : ids) handles.push_back(adopt(id));
  return handles;
}

void HandleTable::close(const StreamHandle& handle) noexcept {
  const Lock lock(mutex_);
  const auto found = entries_.find(handle.id());
  if (found == entries_.end() || found->second.generation != handle.generation_) return;
  found->second.is_closed = true;
  if (found->second.chunks == 0) drop(handle.id());
}

std::vector<StreamId> HandleTable::settle(Handles handles) {
  std::vector<StreamId> ids;
  ids.reserve(handles.size());
  Lock lock(mutex_);
  for (const StreamHandle* handle : handles) {
    if (entry_of(*handle).chunks > 0) wait_for_chunks(lock, handle->id());
    ids.push_back(handle->id());
  }
  return ids;
}

void HandleTable::begin_chunk(const StreamHandle& handle) {
  const Lock lock(mutex_);
  ++entry_of(handle).chunks;
}

void HandleTable::end_chunk(StreamId id) noexcept {
  const Lock lock(mutex_);
  Entry& entry = entries_.find(id)->second;
  if (--entry.chunks > 0) return;
  if (entry.is_closed) drop(id);
  chunks_ended_.notify_all();
}

std::vector<StreamId> HandleTable::ids_with_chunks() {
  std::vector<StreamId> ids;
  const Lock lock(mutex_);
  for (const auto& [id, entry] : entries_) {
    if (entry.chunks > 0) ids.push_back(id);
  }
  return ids;
}

}  // namespace nestrnn::python
