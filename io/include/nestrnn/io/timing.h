#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace nestrnn {

/// How to rebuild an output for the whole sequence from its chunks. Concatenate the chunks along
/// `axis`, including those of the flush, and drop the first `delay` elements. The result is the
/// next N + `extra` elements, where N is the number of elements in the chunks before the flush. All
/// other elements are zeros.
struct OutputTiming {
  int axis = 0;       ///< The output's time axis.
  int64_t delay = 0;  ///< The number of leading elements to drop.
  int64_t extra = 0;  ///< The length for the whole sequence, minus N.
};

/// How the chunks of a graph with carried state relate to a whole sequence. Axes are those of the
/// graph's own inputs and outputs. For any other model it is empty.
struct Timing {
  /// The time axis of each input that has one.
  std::map<std::string, int> inputs{};
  /// The outputs that have a time axis. Any other output has a separate value for each chunk.
  std::map<std::string, OutputTiming> outputs{};
  /// The number of steps in a chunk must be a multiple of this, because of strides.
  int64_t chunk_multiple = 1;
  /// How many input steps the model looks ahead. A stream must end with a flush of that many.
  int64_t delay = 0;
};

}  // namespace nestrnn
