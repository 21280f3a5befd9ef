// The parts of the module nestrnn._core. The package's own classes wrap it, and have the
// docstrings.
#pragma once

#include <chrono>
#include <optional>

#include "gil.h"
#include "nestrnn/serve/session.h"

namespace nestrnn::python {

using Milliseconds = std::optional<int64_t>;

inline std::optional<std::chrono::milliseconds> to_duration(Milliseconds count) {
  return count ? std::optional(std::chrono::milliseconds(*count)) : std::nullopt;
}

/// On a GPU, sessions run on CUDA's legacy default stream, which DLPack's producers can wait for.
inline SessionOptions session_options(int threads, Milliseconds time_limit) {
  SessionOptions options{.threads = threads, .time_limit = to_duration(time_limit)};
  options.cuda_stream.emplace(nullptr);
  return options;
}

void bind_device_arrays(nb::module_& module);
void bind_model(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_session(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_batcher(nb::module_& module);

}  // namespace nestrnn::python
