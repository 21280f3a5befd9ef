// A run of float32 elementwise ops as one CPU kernel. It takes a few hundred floats at a time
// through precompiled vector loops, so intermediate values stay in the first-level cache.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "core/internal/functions.h"

namespace nestrnn::internal {

struct MapStep {
  /// `where`: the second operand where the first is not 0, and otherwise the third.
  struct Select {};

  /// A comparison gives 1 or 0.
  std::variant<Unary, BinaryOp, Select> function;
  /// Indices of values: the inputs are numbered first, and then the result of each step.
  std::vector<int> operands;
};

/// Immutable. Results are bit-identical to running the ops one at a time.
class FusedMap {
 public:
  static constexpr size_t kMaxSteps = 16;
  static constexpr size_t kMostInputs = 2 * kMaxSteps + 1;

  /// Every unary op is supported.
  static bool supports(BinaryOp op) { return op != BinaryOp::mod; }

  /// The result is that of the last step, or with no steps a copy of the one input, bit for bit. It
  /// is row-major with these sizes, none of which is 0. Each input has a stride in floats for each
  /// size, which is 0 where it is broadcast.
  FusedMap(std::span<const int64_t> sizes, std::span<const std::vector<int64_t>> strides,
           std::span<const MapStep> steps);

  /// It may read kSlackFloats past each input, and write as many past `out`, which overlaps none of
  /// them. It allocates nothing.
  void run(const float* const* inputs, float* out) const;

  /// A rough estimate of a run's time.
  double cycles() const;

 private:
  struct Schedule;
  std::shared_ptr<const Schedule> schedule_;
};

}  // namespace nestrnn::internal
