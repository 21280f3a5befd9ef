#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace nestrnn {

/// The category of an Error.
enum class ErrorCode {
  invalid_argument,  ///< A wrong shape, size or value: TensorFlow's ValueError and InvalidArgument.
  type_mismatch,     ///< A wrong kind of container: TensorFlow's TypeError.
  unsupported,       ///< Valid, but beyond what nestrnn does.
  bad_file,          ///< A file is damaged, or is not what it should be.
  io,                ///< The system could not read or write a file.
  limit_exceeded,    ///< A stated limit was reached.
  out_of_memory,     ///< There is no memory for a tensor.
  device,            ///< A device is missing, or has failed.
  not_found,         ///< No open stream has this id.
  overloaded,        ///< A queue or table is full; retry later.
  cancelled,         ///< A request was withdrawn, or came after a shutdown.
  already_exists,    ///< A stream with this id is open already.
};

/// What the library throws. The message is one line: where, what was expected, and what was found.
class Error : public std::runtime_error {
 public:
  /// An error of category `code`, whose `what()` is `message`.
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  /// The category, for callers that handle some errors differently.
  ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

namespace detail {
/// `text`, with \xNN for each byte that is invalid UTF-8 or part of a control character.
std::string escaped(std::string_view text);
}  // namespace detail

}  // namespace nestrnn
