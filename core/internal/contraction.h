// The CPU kernel for every product with constant float32 weights over a tile of streams (lanes.h):
// a convolution of any kind, or a linear layer, which is a convolution with a single tap.
#pragma once

#include <array>
#include <memory>

#include "core/internal/windows.h"

namespace nestrnn::internal {

class ThreadPool;

/// The sizes and strides of images [N, C, H, W].
struct ImageLayout {
  std::array<int64_t, 4> sizes;
  std::array<int64_t, 4> strides;
};

struct ContractionShape {
  Windows windows;
  ImageLayout x;
  ImageLayout out;  // whose elements don't overlap
  int64_t lanes = 1;
};

/// Immutable. Each result is its bias plus its products, by channel and then by tap, added in that
/// order whatever the layouts and the lanes. Taps that fall on padding are skipped.
class Contraction {
 public:
  /// No size is 0, and `filter` must outlive the contraction.
  Contraction(const Filter& filter, const ContractionShape& shape);

  /// A quick, rough estimate of a run's time, for choosing between layouts.
  static double cycles(const Filter& filter, const ContractionShape& shape);

  /// Whether `run` reads the slack past the end of `x`.
  bool reads_past_x() const;

  /// It may read kSlackFloats past `x`, and writes nothing but results. It allocates nothing. Large
  /// products are shared with the threads of `pool`, if there is one.
  void run(const float* x, float* out, ThreadPool* pool = nullptr) const;

 private:
  struct Schedule;
  std::shared_ptr<const Schedule> schedule_;
};

}  // namespace nestrnn::internal
