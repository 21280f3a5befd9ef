// How the library reports errors. Messages are fmt strings, in which our own types format
// themselves; a Tensor shows its dtype and shape, never its values.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "core/internal/format.h"
#include "nestrnn/core/error.h"
#include "nestrnn/core/spec.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// "float32[4,64]", with the device unless that is the CPU, or "None".
std::string describe(const Tensor& tensor);

/// Text from outside, made safe for a one-line message: it is escaped, and the middle of a very
/// long text is cut.
std::string printable(std::string_view text);

[[noreturn]] void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code,
                                                 fmt::format_string<const Args&...> format,
                                                 const Args&... args) {
  throw_error(code, text_of(format), fmt::make_format_args(args...));
}

/// Throws invalid_argument unless `ok`. The arguments are evaluated either way: keep them cheap.
template <class... Args>
void require(bool ok, fmt::format_string<const Args&...> format, const Args&... args) {
  if (!ok) [[unlikely]] {
    fail<Args...>(ErrorCode::invalid_argument, format, args...);
  }
}

/// Whether two sizes of specs or tensors could be the same.
constexpr bool sizes_agree(int64_t a, int64_t b) {
  return a == b || a == kUnknown || b == kUnknown;
}

/// Runs `action`, and puts "context: " before the message of an Error that it throws.
template <class Action>
decltype(auto) with_context(std::string_view context, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    fail(error.code(), "{}: {}", context, error.what());
  }
}

template <class T>
concept Formatted = std::same_as<T, DType> || std::same_as<T, Device> || std::same_as<T, Shape> ||
                    std::same_as<T, TensorSpec> || std::same_as<T, Tensor>;

}  // namespace nestrnn::internal

template <nestrnn::internal::Formatted T>
struct fmt::formatter<T> {
  constexpr auto parse(format_parse_context& context) { return context.begin(); }

  auto format(const T& value, format_context& context) const {
    std::string text;
    if constexpr (std::same_as<T, nestrnn::Tensor>) {
      text = nestrnn::internal::describe(value);
    } else {
      text = nestrnn::to_string(value);
    }
    // Not format_to, whose symbol in a libfmt built by g++ has another name than clang expects.
    auto out = context.out();
    for (const char character : text) *out++ = character;
    return out;
  }
};
