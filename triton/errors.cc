#include "errors.h"

#include <memory>
#include <string>

#include "nestrnn/core/error.h"

namespace nestrnn::triton {
namespace {

TRITONSERVER_Error_Code code_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::not_found: return TRITONSERVER_ERROR_NOT_FOUND;
    case ErrorCode::unsupported: return TRITONSERVER_ERROR_UNSUPPORTED;
    case ErrorCode::overloaded:
    case ErrorCode::out_of_memory: return TRITONSERVER_ERROR_UNAVAILABLE;
    case ErrorCode::io:
    case ErrorCode::device: return TRITONSERVER_ERROR_INTERNAL;
    default: return TRITONSERVER_ERROR_INVALID_ARG;
  }
}

void warn(const char* message) {
  if (auto* failure = TRITONSERVER_LogMessage(TRITONSERVER_LOG_WARN, "nestrnn", 0, message))
    TRITONSERVER_ErrorDelete(failure);
}

}  // namespace

void check(TRITONSERVER_Error* error) {
  if (error == nullptr) return;
  const std::unique_ptr<TRITONSERVER_Error, void (*)(TRITONSERVER_Error*)> owner(
      error, TRITONSERVER_ErrorDelete);
  throw std::runtime_error(TRITONSERVER_ErrorMessage(error));
}

void log_and_free(TRITONSERVER_Error* error) noexcept {
  if (error == nullptr) return;
  warn(TRITONSERVER_ErrorMessage(error));
  TRITONSERVER_ErrorDelete(error);
}

void log_warning(std::string_view message) { warn(std::string(message).c_str()); }

TRITONSERVER_Error* to_triton(const std::exception_ptr& error) noexcept {
  if (!error) return nullptr;
  try {
    std::rethrow_exception(error);
  } catch (const Error& ours) {
    return TRITONSERVER_ErrorNew(code_for(ours.code()), ours.what());
  } catch (const std::bad_alloc&) {
    return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_UNAVAILABLE, "out of memory");
  } catch (const std::exception& other) {
    return TRITONSERVER_ErrorNew(TRITONSERVER_ERROR_INTERNAL, other.what());
  }
}

}  // namespace nestrnn::triton
