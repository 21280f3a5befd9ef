// The parts of the module nestrnn._core. The package's own classes wrap it, and have the
// docstrings.
#pragma once

#include <chrono>
#include <optional>

#include "gil.h"

namespace nestrnn::python {

using Milliseconds = std::optional<int64_t>;

inline std::optional<std::chrono::milliseconds> to_duration(Milliseconds count) {
  return count ? std::optional(std::chrono::milliseconds(*count)) : std::nullopt;
}

void bind_model(nb::module_& module);
void bind_graph(nb::module_& module);
void bind_session(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_batcher(nb::module_& module);

}  // namespace nestrnn::python
