#include "graph/src/lowering/memory_plan.h"

#include <map>
#include <set>
#include <tuple>

namespace nestrnn::internal::graph {
namespace {

// Best fit, with neighbouring gaps merged.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t allocate(int64_t bytes) {
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit != by_size_.end()) {
      const auto [gap_bytes, offset] = *fit;
      remove_gap(offset, gap_bytes);
      if (gap_bytes > bytes) add_gap(offset + bytes, gap_bytes - bytes);
      return offset;
    }
    int64_t offset = size_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
      offset = gaps_.rbegin()->first;
      remove_gap(offset, size_ - offset);
    }
    size_ = offset + bytes;
    return offset;
  }

  void release(int64_t offset, int64_t bytes) {
    if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
      bytes += next->second;
      remove_gap(next->first, next->second);
    }
    if (auto before = gaps_.lower_bound(offset); before != gaps_.begin()) {
      const auto [start, gap_bytes] = *--before;
      if (start + gap_bytes == offset) {
        remove_gap(start, gap_bytes);
        offset = start;
        bytes += gap_bytes;
      }
    }
    add_gap(offset, bytes);
  }

 private:
  void add_gap(int64_t offset, int64_t bytes) {
    gaps_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
  }
  void remove_gap(int64_t offset, int64_t bytes) {
    gaps_.erase(offset);
    by_size_.erase({bytes, offset});
  }

  std::map<int64_t, int64_t> gaps_;  // their sizes, by offset
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t size_ = 0;
};

}  // namespace

int64_t plan_memory(std::span<const BufferUse> buffers, std::vector<int64_t>& offsets) {
  // At each kernel, all allocations come before any release.
  std::vector<std::tuple<int64_t, bool, size_t>> events;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (buffers[i].last < 0) continue;
    events.emplace_back(buffers[i].first, false, i);
    events.emplace_back(buffers[i].last, true, i);
  }
  std::ranges::sort(events);

  Arena arena;
  offsets.assign(buffers.size(), 0);
  for (const auto& [kernel, ends, i] : events) {
    if (ends) {
      arena.release(offsets[i], buffers[i].bytes);
    } else {
      offsets[i] = arena.allocate(buffers[i].bytes);
    }
  }
  return arena.size();
}

}  // namespace nestrnn::internal::graph
