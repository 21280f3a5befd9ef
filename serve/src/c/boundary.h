// What each function of the C API does at its edge: it checks pointers, and catches everything.
#pragma once

#include <cstring>
#include <exception>
#include <string>

#include "core/internal/check.h"
#include "nestrnn.h"
#include "nestrnn/serve/streams.h"

// NOLINTBEGIN(readability-identifier-naming)
struct nestrnn_tensor {
  nestrnn::Tensor value;
};

struct nestrnn_model {
  nestrnn::Model value;
  // The metadata's properties, as C strings.
  std::vector<const char*> keys{};
  std::vector<const char*> values{};
};

struct nestrnn_streams {
  nestrnn::Streams value;
  nestrnn::Limits limits;
};
// NOLINTEND(readability-identifier-naming)

namespace nestrnn::internal::c {

nestrnn_status* status_of(const std::exception_ptr& error) noexcept;

template <class Action>
nestrnn_status* guarded(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (...) {
    return status_of(std::current_exception());
  }
}

/// Throws if the pointer is null.
template <class T>
T& deref(T* pointer, std::string_view name) {
  require(pointer != nullptr, "{}: expected a pointer, got null", name);
  return *pointer;
}

template <class T>
std::span<T> array_of(T* first, size_t count, std::string_view name) {
  return {count > 0 ? &deref(first, name) : first, count};
}

/// Throws if a struct is smaller than its first version, or sets a field that this version lacks.
void check_struct(const void* data, size_t size, size_t known, std::string_view name);

/// A null pointer gives zeros, as do the fields that the caller's header lacks. For a struct that
/// has grown, `first_size` is the size of its first version.
template <class Struct>
Struct read_struct(const Struct* from, std::string_view name, size_t first_size = sizeof(Struct)) {
  Struct value{};
  if (from == nullptr) return value;
  const size_t known = from->struct_size >= sizeof(Struct) ? sizeof(Struct) : first_size;
  check_struct(from, from->struct_size, known, name);
  std::memcpy(&value, from, known);
  return value;
}

/// Fields that only a newer header has are left unchanged.
template <class Struct>
void write_struct(Struct value, Struct* to, std::string_view name) {
  value.struct_size = deref(to, name).struct_size;
  check_struct(to, std::min(value.struct_size, sizeof(Struct)), sizeof(Struct), name);
  *to = value;
}

template <class T>
void set_unless_zero(T& setting, T value) {
  if (value != 0) setting = value;
}

Limits limits_from(const nestrnn_limits* wanted);
Device device_from(int32_t number);
SessionOptions session_options_from(const nestrnn_session_options* options);

}  // namespace nestrnn::internal::c
