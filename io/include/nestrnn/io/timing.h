#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace nestrnn {

/// Join an output's chunks along `axis`, those of the flush included, and drop the first `delay`
/// elements. The result for the whole sequence is the next N + `extra`, where N is the number of
/// elements in the chunks before the flush. All other elements are zeros.
struct OutputTiming {
  int axis = 0;
  int64_t delay = 0;
  int64_t extra = 0;
};

/// How the chunks of a graph with carried state relate to a whole sequence. Axes are those of the
/// graph's own inputs and outputs. For any other model it is empty.
struct Timing {
  /// The time axis of each input that has one.
  std::map<std::string, int> inputs{};
  /// The outputs that have a time axis. Each chunk gives its own value of the others.
  std::map<std::string, OutputTiming> outputs{};
  /// Strides need chunks whose steps are a multiple of this.
  int64_t chunk_multiple = 1;
  /// The steps of input that the model looks ahead, and so needs as a flush at a stream's end.
  int64_t delay = 0;
};

}  // namespace nestrnn
