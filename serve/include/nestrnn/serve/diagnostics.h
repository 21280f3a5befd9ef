// What the program prints about compiled plans; no part of the supported API.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "nestrnn/serve/model.h"

namespace nestrnn::detail {

/// The model's plan, as lines of text. It says which regions run a stream at a time, and why; or
/// why there is no plan. `inputs` are the leaves of one stream's input for one step. If there are
/// none, it takes the declared ones, with open sizes as 1.
std::string describe_plan(const Model& model, const std::vector<TensorSpec>& inputs = {});

struct KernelTime {
  std::string kernel;
  std::vector<std::string> nodes;  ///< Those of the graph that it computes.
  int64_t streams = 1;             ///< In the tiles that it ran for.
  int64_t calls = 0;
  double seconds = 0;
};

/// While it lives, it times each kernel of the plans that this thread runs, which then use no other
/// thread.
class Profiler {
 public:
  Profiler();
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  /// In the order in which they first ran. Empty if no plan ran.
  std::vector<KernelTime> times() const;

 private:
  struct Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace nestrnn::detail
