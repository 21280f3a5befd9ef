// Layers on the CPU keep only their packed weights, and unpack them when the originals are needed,
// as for a gradient. Below float32, unpacking gives rounded values, so there the originals are kept
// by default.
#pragma once

#include "nestrnn/core/precision.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// While this object lives, it decides whether layers that this thread builds at a precision below
/// float32 keep their original weights.
class KeepOriginals {
 public:
  explicit KeepOriginals(bool keeps);
  ~KeepOriginals();
  KeepOriginals(const KeepOriginals&) = delete;
  KeepOriginals& operator=(const KeepOriginals&) = delete;

 private:
  bool outer_;
};

/// Whether a layer must keep the original of a weight that it has packed at this precision.
bool needs_original(const Tensor& weight, Precision precision);

/// A placeholder with the weight's shape and dtype that takes no memory. It is all NaN, so that any
/// use of its values shows.
Tensor shape_only(const Tensor& weight);

/// Call after a load: returns the memory of dropped originals to the system, which malloc may not
/// do by itself.
void release_freed_memory();

}  // namespace nestrnn::internal
