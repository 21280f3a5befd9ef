// Layers on the CPU keep only their packed weights, and unpack them for whatever needs the
// originals, such as a gradient. Below float32 that gives rounded values, so the originals stay by
// default.
#pragma once

#include "nestrnn/core/precision.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// Whether the layers that this thread makes, while it lives, keep their originals below float32.
class KeepOriginals {
 public:
  explicit KeepOriginals(bool keeps);
  ~KeepOriginals();
  KeepOriginals(const KeepOriginals&) = delete;
  KeepOriginals& operator=(const KeepOriginals&) = delete;

 private:
  bool outer_;
};

/// For a weight that has been packed at this precision.
bool needs_original(const Tensor& weight, Precision precision);

/// Stands in for a weight with its shape and dtype, in no memory. It is all NaN, so that any use of
/// its values shows.
Tensor shape_only(const Tensor& weight);

/// After a load: hands the memory of the originals back to the system, which malloc may not.
void release_freed_memory();

}  // namespace nestrnn::internal
