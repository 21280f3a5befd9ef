// What the command line prints about compiled plans. Not part of the supported API.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nestrnn/serve/model.h"

namespace nestrnn::detail {

/// The model's plan, as lines of text. It says which regions run a stream at a time, and why; or
/// why there is no plan. `inputs` are the leaves of one stream's input for one step. If empty, the
/// declared inputs are used, with unknown sizes as 1.
std::string describe_plan(const Model& model, const std::vector<TensorSpec>& inputs = {});

struct KernelTime {
  std::string kernel;
  std::vector<std::string> nodes;  ///< The graph's nodes that the kernel computes.
  int64_t streams = 1;             ///< The streams in each tile that it ran on.
  int64_t calls = 0;
  double seconds = 0;
};

/// While it exists, times each kernel of the plans that this thread runs. Those plans then run on
/// this thread only.
class Profiler {
 public:
  Profiler();
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// The kernels, in the order in which they first ran. Empty if no plan ran.
  std::vector<KernelTime> times() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace nestrnn::detail
