#pragma once

#include <utility>
#include <vector>

#include "nestrnn/core/layout.h"

namespace nestrnn::cli {

/// Concatenates many small tensors along an axis. It merges them in blocks as they come, since a
/// tensor takes far more memory than a frame's few values.
class Concatenator {
 public:
  explicit Concatenator(int axis = 0) : axis_(axis) {}

  void add(const Tensor& piece) {
    constexpr size_t kBlock = 256;
    latest_.push_back(piece);
    if (latest_.size() == kBlock) blocks_.push_back(concat(std::exchange(latest_, {}), axis_));
  }

  /// Concatenates all the pieces, of which there must be at least one, and clears them.
  Tensor join() {
    if (!latest_.empty()) blocks_.push_back(concat(std::exchange(latest_, {}), axis_));
    return concat(std::exchange(blocks_, {}), axis_);
  }

 private:
  int axis_;
  std::vector<Tensor> latest_;
  std::vector<Tensor> blocks_;
};

}  // namespace nestrnn::cli
