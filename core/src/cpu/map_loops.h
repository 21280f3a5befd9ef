// The precompiled loops through which a `FusedMap` takes each block.
#pragma once

#include <cstdint>

#include "core/internal/fused_map.h"

namespace nestrnn::internal {

struct LoopArguments {
  /// Where each vector of the first two operands starts, or each row of a gather.
  const int32_t* offsets[2] = {};
  /// A gather's rows have `width` floats, which lie `stride` apart.
  int32_t width = 0;
  int32_t stride = 0;
  /// A shuffle's rows are made of groups of 2^group_shift such floats, `group_stride` apart.
  uint8_t group_shift = 0;
  uint8_t group_stride = 0;
  UnaryOp op = UnaryOp::linear;
  float slope = 0;
};

/// Writes `count` floats, at least one, and may continue to the end of a vector. `out` may be an
/// operand that is read densely.
using MapLoop = void (*)(const LoopArguments& arguments, const float* a, const float* b,
                         const float* c, float* out, int64_t count);

/// How a loop reads the nth vector of an operand.
enum class Access : uint8_t {
  dense,    // right after the one before
  indexed,  // from the nth offset
  splat,    // as copies of the float at the nth offset
};

/// The loops of one instruction set.
struct MapLoops {
  int64_t vector_floats;
  /// Only a binary op may have operands that are not dense, and at most one of them is a splat. The
  /// loop then needs the offsets of both operands.
  MapLoop (*step)(const MapStep& step, Access a, Access b);
  /// Copies rows of `a` into contiguous memory.
  MapLoop (*gather)(int64_t width, int64_t stride);
  /// Like `gather`, for rows of groups, where the floats for a vector lie within one vector of `a`.
  MapLoop shuffle;
};

MapLoops map_loops();

}  // namespace nestrnn::internal
