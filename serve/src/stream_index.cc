#include "serve/src/stream_index.h"

#include <random>
#include <utility>

#include "core/internal/check.h"

namespace nestrnn::internal {

StreamHash::StreamHash() : seed_(std::random_device()() * uint64_t{0x100000001}) {}

StreamIndex::StreamIndex(int64_t capacity) : capacity_(capacity) {
  free_rows_.reserve(capacity);  // so that closing can't fail
}

std::vector<StreamId> StreamIndex::ids() const {
  std::vector<StreamId> all;
  all.reserve(entries_.size());
  for (const Entry& entry : entries_) all.push_back(entry.id);
  return all;
}

StreamIndex::Iterator StreamIndex::at(StreamId id) const {
  const auto found = by_id_.find(id);
  if (found == by_id_.end())
    fail(ErrorCode::not_found, "stream {} is not open: it never was, was closed or expired", id);
  return found->second;
}

StreamIndex::Iterator StreamIndex::add(StreamId id, Clock::time_point now) {
  if (contains(id)) fail(ErrorCode::already_exists, "stream {} is open already", id);
  if (size() == capacity_)
    fail(ErrorCode::overloaded, "can't open stream {}: all {} are in use (capacity)", id,
         capacity_);
  std::list<Entry> single{
      {id, now, free_rows_.empty() ? static_cast<int32_t>(size()) : free_rows_.back()}};
  const auto entry = single.begin();
  by_id_.emplace(id, entry);
  entries_.splice(entries_.end(), single);
  if (!free_rows_.empty()) free_rows_.pop_back();
  return entry;
}

void StreamIndex::touch(Iterator entry, Clock::time_point now) noexcept {
  entry->last_used = now;
  entries_.splice(entries_.end(), entries_, entry);
}

void StreamIndex::set_has_nan(Iterator entry, bool has_nan) noexcept {
  if (std::exchange(entry->has_nan, has_nan) != has_nan) nan_count_ += has_nan ? 1 : -1;
}

void StreamIndex::remove(StreamId id) noexcept {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return;
  set_has_nan(found->second, false);
  free_rows_.push_back(found->second->row);
  entries_.erase(found->second);
  by_id_.erase(found);
}

}  // namespace nestrnn::internal
