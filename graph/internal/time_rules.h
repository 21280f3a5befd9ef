// What each primitive does along time. The rules follow the time axis through a recording by its
// structure alone, so an operator that is written in core ops needs no rule of its own.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graph/internal/ratio.h"
#include "graph/internal/recording.h"

namespace nestrnn::internal::graph {

class Recorder;

struct TimeFact {
  enum class Kind : uint8_t {
    fixed,     ///< It doesn't depend on the steps.
    sequence,  ///< It has a time axis.
    summary,   ///< It depends on the steps and has lost their axis, as a final state has.
  };
  /// For a sequence of one step, whose axis a reshape has left among other axes of size 1.
  static constexpr int kAnyUnitAxis = -1;

  Kind kind = Kind::fixed;
  int axis = 0;
  /// The axis holds this many sequences end to end, as where the batch and time are merged.
  int64_t outer = 1;
  /// Each sequence's elements along the axis, per step of the model's input.
  Ratio rate{1};
  /// All its steps are equal, as in a tensor of zeros, so it can be combined with any sequence.
  bool is_uniform = false;

  bool is_sequence() const { return kind == Kind::sequence; }
  bool operator==(const TimeFact&) const = default;
};

/// What some primitives did along time, beyond working on each step alone.
struct TimeEffects {
  /// Elements begin, begin + step, ... of a sequence were read or written. What was read counts as
  /// a summary.
  struct Cut {
    int64_t begin, count, step;
  };

  std::vector<Cut> cuts{};
  std::vector<std::string_view> scans{};  ///< The nodes of fused layers that run along time.
  /// Constant operands, with broadcast axes shrunk to size 1.
  std::vector<Tensor> constants{};
  /// Why the model can't run in chunks: the first reason found.
  std::string refusal{};
};

/// An open-ended recording that tracks a TimeFact for each value.
class TimeTracer {
 public:
  TimeTracer();
  ~TimeTracer();
  TimeTracer(const TimeTracer&) = delete;
  TimeTracer& operator=(const TimeTracer&) = delete;

  Tensor placeholder(const TensorSpec& spec, const TimeFact& fact = {});

  /// Applies the rules to the primitives that were recorded since the last call.
  TimeEffects follow();

  /// The fact of a tensor, after `follow`. A tensor that is not recorded is fixed.
  TimeFact fact(const Tensor& tensor) const;

 private:
  std::shared_ptr<Recorder> recorder_;
  std::vector<TimeFact> facts_;  // by value
  size_t followed_ = 0;
};

}  // namespace nestrnn::internal::graph
