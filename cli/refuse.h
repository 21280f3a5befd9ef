// Shared with the server and the back end for Triton.
#pragma once

#include <string>

#include "nestrnn/core/error.h"

namespace nestrnn::cli {

/// Rejects the user's input, with the error invalid_argument.
[[noreturn]] inline void refuse(const std::string& message) {
  throw Error(ErrorCode::invalid_argument, message);
}

}  // namespace nestrnn::cli
