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

/// What was made for each of the last few shapes of a nest. Any thread may use it.
template <class T>
class ByShape {
 public:
  static constexpr size_t kMost = 32;

  /// Null if there is none.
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

  /// `make` runs outside the lock, so two threads that bring a shape at once may both run it.
  template <class Make>
  std::shared_ptr<const T> find_or_make(const Structure& structure,
                                        std::span<const TensorSpec> leaves, Device device,
                                        const Make& make) const {
    if (auto found = find(structure, leaves, device)) return found;
    Entry entry{structure, {leaves.begin(), leaves.end()}, device, make()};
    const std::scoped_lock lock(mutex_);
    if (entries_.size() == kMost) entries_.pop_back();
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
  mutable std::list<Entry> entries_;  // the latest first
};

}  // namespace nestrnn::internal
