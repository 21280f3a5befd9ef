// Triton's errors as exceptions, and back.
#pragma once

#include <exception>
#include <string_view>

#include "api.h"

namespace nestrnn::triton {

/// Frees an error, and throws it.
void check(TRITONSERVER_Error* error);

/// For an error that nobody could be told of.
void log_and_free(TRITONSERVER_Error* error) noexcept;

void log_warning(std::string_view message);

/// Null for null. The caller owns the result.
TRITONSERVER_Error* to_triton(const std::exception_ptr& error) noexcept;

/// The body of a function that Triton calls.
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
