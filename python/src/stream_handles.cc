#include "stream_handles.h"

#include <array>

#include "errors.h"

namespace nestrnn::python {

namespace {

[[noreturn]] void refuse_closed(StreamId id) {
  fail(ErrorCode::not_found, "stream {} is not open: it was closed or expired", id);
}

}  // namespace

HandleTable::Entry& HandleTable::entry_of(const StreamHandle& handle) {
  if (handle.table_.get() != this)
    fail(ErrorCode::invalid_argument, "stream {} belongs to another Streams", handle.id());
  const auto found = entries_.find(handle.id());
  if (found == entries_.end() || found->second.generation != handle.generation_ ||
      closing_.contains(handle.id()))
    refuse_closed(handle.id());
  return found->second;
}

void HandleTable::wait_until_closed(Lock& lock, StreamId id) {
  released_.wait(lock, [&] { return !closing_.contains(id); });
}

// An existing entry belongs to a stream that expired.
StreamHandle HandleTable::adopt(StreamId id) {
  Entry& entry = entries_[id];
  entry.generation = ++generations_;
  closing_.erase(id);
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
  wait_until_closed(lock, id);
  streams_.open(id);
  return adopt(id);
}

StreamHandle HandleTable::fork(const StreamHandle& original, StreamId id) {
  {
    Lock lock(mutex_);
    wait_until_closed(lock, id);  // first, since a reservation would keep the original from closing
  }
  const Reservation reservation(*this, std::array{&original});
  const Lock lock(mutex_);
  streams_.fork(original.id(), id);
  return adopt(id);
}

std::vector<StreamHandle> HandleTable::import_state(const ArrayFile& file) {
  std::vector<StreamHandle> handles;  // before the lock, since a handle's destructor locks
  Lock lock(mutex_);
  for (const StreamId id : std::set(closing_)) wait_until_closed(lock, id);
  const std::vector<StreamId> ids = streams_.import_state(file);
  handles.reserve(ids.size());
  for (const StreamId id : ids) handles.push_back(adopt(id));
  return handles;
}

void HandleTable::close(const StreamHandle& handle) noexcept {
  const Lock lock(mutex_);
  const auto found = entries_.find(handle.id());
  if (found == entries_.end() || found->second.generation != handle.generation_) return;
  if (!found->second.is_in_use()) return drop(handle.id());
  closing_.insert(handle.id());
}

HandleTable::Reservation::Reservation(HandleTable& table, Handles handles) : table_(table) {
  ids_.reserve(handles.size());
  Lock lock(table.mutex_);
  for (const StreamHandle* handle : handles) {
    table.entry_of(*handle);
    ids_.push_back(handle->id());
  }
  for (const StreamId id : ids_) ++table.entries_.at(id).reservations;
  for (const StreamId id : ids_)
    table.released_.wait(lock, [&] { return table.entries_.at(id).chunks == 0; });
}

HandleTable::Reservation::~Reservation() {
  const Lock lock(table_.mutex_);
  for (const StreamId id : ids_) table_.release(id, &Entry::reservations);
  table_.released_.notify_all();
}

void HandleTable::release(StreamId id, int64_t Entry::* count) noexcept {
  Entry& entry = entries_.find(id)->second;
  --(entry.*count);
  if (!entry.is_in_use() && closing_.erase(id) > 0) drop(id);
}

void HandleTable::begin_chunk(const StreamHandle& handle) {
  Lock lock(mutex_);
  released_.wait(lock, [&] { return entry_of(handle).reservations == 0; });
  // Otherwise the chunk could reach a stream that is imported under the same id.
  if (!streams_.contains(handle.id())) refuse_closed(handle.id());
  ++entry_of(handle).chunks;
}

void HandleTable::end_chunk(StreamId id) noexcept {
  const Lock lock(mutex_);
  release(id, &Entry::chunks);
  released_.notify_all();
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
