#pragma once

#include <exception>
#include <string_view>

#include <fmt/format.h>

#include "gil.h"
#include "nestrnn/core/error.h"

namespace nestrnn::python {

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

/// Makes a str. Invalid UTF-8, which a model's file may hold, is replaced.
nb::object to_str(std::string_view text);

/// The Python exception for what the library threw.
nb::object to_exception(const std::exception_ptr& error);

/// Translates errors, and collects the library's warnings for `take_warnings`.
void bind_errors(nb::module_& module);

}  // namespace nestrnn::python
