#include "errors.h"

#include <string>
#include <utility>
#include <vector>

#include "nestrnn/core/log.h"

namespace nestrnn::python {
namespace {

// The sink runs without the GIL, so Python fetches these after the call.
thread_local std::vector<std::string> warnings;

nb::object class_for(ErrorCode code) {
  const auto ours = [](const char* name) -> nb::object {
    return nb::module_::import_("nestrnn._errors").attr(name);
  };
  switch (code) {
    case ErrorCode::invalid_argument: return nb::borrow(PyExc_ValueError);
    case ErrorCode::type_mismatch: return nb::borrow(PyExc_TypeError);
    case ErrorCode::unsupported: return nb::borrow(PyExc_NotImplementedError);
    case ErrorCode::io: return nb::borrow(PyExc_OSError);
    case ErrorCode::out_of_memory: return nb::borrow(PyExc_MemoryError);
    case ErrorCode::bad_file: return ours("BadFileError");
    case ErrorCode::limit_exceeded: return ours("LimitExceededError");
    case ErrorCode::not_found: return ours("StreamNotFoundError");
    case ErrorCode::already_exists: return ours("StreamExistsError");
    case ErrorCode::overloaded: return ours("OverloadedError");
    case ErrorCode::device:
    case ErrorCode::cancelled: break;
  }
  return nb::borrow(PyExc_RuntimeError);
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(class_for(error.code()).ptr(), to_str(error.what()).ptr());
  }
}

}  // namespace

nb::object to_str(std::string_view text) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is given the size
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace");
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

nb::object to_exception(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const Error& ours) {
    return call(class_for(ours.code()), {to_str(ours.what()).ptr()});
  } catch (const std::bad_alloc&) {
    return call(PyExc_MemoryError, {});
  } catch (const std::exception& other) {
    return call(PyExc_RuntimeError, {to_str(other.what()).ptr()});
  }
}

void bind_errors(nb::module_& module) {
  nb::register_exception_translator(translate);
  set_log_sink([](LogLevel, std::string_view message) { warnings.emplace_back(message); },
               LogLevel::warning);
  module.def("take_warnings", [] {
    nb::list all;
    for (const std::string& message : std::exchange(warnings, {})) all.append(to_str(message));
    return all;
  });
}

}  // namespace nestrnn::python
