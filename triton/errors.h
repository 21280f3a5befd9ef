// Triton's errors as exceptions, and back.
#pragma once

#include <exception>
#include <string_view>

#include "api.h"

namespace nestrnn::triton {

/// Unless `error` is null, frees it and throws its message.
void check(TRITONSERVER_Error* error);

/// For an error that can't be returned to anyone.
void log_and_free(TRITONSERVER_Error* error) noexcept;

void log_warning(std::string_view message);

/// Returns null if there is no error. The caller owns the result.
TRITONSERVER_Error* to_triton(const std::exception_ptr& error) noexcept;

/// Runs the body of a function that Triton calls, and returns any exception as Triton's error.
template <class Body>
TRITONSERVER_Error* guarded(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (...) {
    return to_triton(std::current_exception());
  }
}

}  // namespace nestrnn::triton
