#pragma once

#include <list>
#include <mutex>

namespace nestrnn::internal {

/// A pool of scratch objects that are reused between calls. It grows to the largest number that
/// threads have leased at once.
template <class T>
class ObjectPool {
 public:
  class Lease {
   public:
    explicit Lease(const ObjectPool& owner) : owner_(owner) {
      const std::scoped_lock lock(owner.mutex_);
      if (owner.idle_.empty()) owner.idle_.emplace_back();
      own_.splice(own_.end(), owner.idle_, owner.idle_.begin());
    }
    ~Lease() {
      const std::scoped_lock lock(owner_.mutex_);
      owner_.idle_.splice(owner_.idle_.begin(), own_);
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;

    T& operator*() const { return own_.front(); }
    T* operator->() const { return &own_.front(); }

   private:
    const ObjectPool& owner_;
    mutable std::list<T> own_;
  };

  Lease take() const { return Lease(*this); }

 private:
  mutable std::mutex mutex_;
  mutable std::list<T> idle_;
};

}  // namespace nestrnn::internal
