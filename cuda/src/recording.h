#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "cuda/src/runtime.h"

namespace nestrnn::internal::cuda {

class Stream;

/// Launches that are stored instead of run, with all that they need to run on any stream. They are
/// captured later, since CUDA allows no allocation during a capture.
struct Recording {
  /// cuBLAS picks kernels that fit its workspace.
  static constexpr size_t kWorkspaceBytes = size_t{4} << 20;

  /// The recording's memory. A block that one tensor frees can serve a later one, since the
  /// launches keep their order.
  struct Arena {
    std::vector<std::shared_ptr<void>> blocks;
    std::multimap<size_t, void*> unused;
  };

  std::vector<std::function<void(Stream&)>> launches{};
  std::shared_ptr<Arena> arena = std::make_shared<Arena>();
  std::shared_ptr<void> workspace{};
  StatusWord status{};
};

}  // namespace nestrnn::internal::cuda
