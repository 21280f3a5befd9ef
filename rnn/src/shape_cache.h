#pragma once

#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "nestrnn/core/spec.h"
#include "nestrnn/nest/structure.h"

namespace nestrnn::internal {

/// A thread-safe LRU cache, keyed by the structure, shapes and device of a nest.
template <class T>
class ShapeCache {
 public:
  static constexpr size_t kCapacity = 32;

  /// Null on a miss.
  std::shared_ptr<const T> find(const Structure& structure, std::span<const TensorSpec> leaves,
                                Device device) const {
    const std::scoped_lock lock(mutex_);
    const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
      return std::ranges::equal(entry.leaves, leaves) && entry.structure == structure &&
             entry.device == device;
    });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return found->value;
  }

  /// `make` runs outside the lock, so two threads that miss on one shape may both run it.
  template <class Make>
  std::shared_ptr<const T> find_or_make(const Structure& structure,
                                        std::span<const TensorSpec> leaves, Device device,
                                        const Make& make) const {
    if (auto found = find(structure, leaves, device)) return found;
    Entry entry{structure, {leaves.begin(), leaves.end()}, device, make()};
    const std::scoped_lock lock(mutex_);
    if (entries_.size() == kCapacity) entries_.pop_back();
    return entries_.emplace_front(std::move(entry)).value;
  }

 private:
  struct Entry {
    Structure structure;
    std::vector<TensorSpec> leaves;
    Device device;
    std::shared_ptr<const T> value;
  };

  mutable std::mutex mutex_;
  mutable std::list<Entry> entries_;  // most recently used first
};

}  // namespace nestrnn::internal
