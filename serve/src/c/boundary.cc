#include "serve/src/c/boundary.h"

#include <algorithm>
#include <new>

#include "nestrnn/core/log.h"
#include "nestrnn/core/version.h"

using namespace nestrnn;
using namespace nestrnn::internal;

struct nestrnn_status {  // NOLINT(readability-identifier-naming)
  int32_t code;
  const char* message;
  std::exception_ptr owner;  // of the message
};

namespace {

// For when there is no memory even for a status. It is never freed or changed.
nestrnn_status no_memory{NESTRNN_ERROR_OUT_OF_MEMORY, "out of memory", {}};

static_assert(static_cast<int>(ErrorCode::already_exists) + 1 == NESTRNN_ERROR_ALREADY_EXISTS);
static_assert(static_cast<int>(LogLevel::warning) == NESTRNN_LOG_WARNING);

}  // namespace

nestrnn_status* c::status_of(const std::exception_ptr& error) noexcept {
  const auto make = [&](int32_t code, const char* message) {
    auto* status = new (std::nothrow) nestrnn_status{code, message, error};
    return status != nullptr ? status : &no_memory;
  };
  try {
    std::rethrow_exception(error);
  } catch (const Error& ours) {
    return make(static_cast<int32_t>(ours.code()) + 1, ours.what());
  } catch (const std::bad_alloc&) {
    return &no_memory;
  } catch (const std::exception& other) {
    return make(NESTRNN_ERROR_INTERNAL, other.what());
  } catch (...) {
    return make(NESTRNN_ERROR_INTERNAL, "an exception of unknown type");
  }
}

void c::check_struct(const void* data, size_t size, size_t known, std::string_view name) {
  constexpr size_t kMaxStructSize = 4096;
  require(size >= known && size <= kMaxStructSize, "{}: expected its sizeof as struct_size, got {}",
          name, size);
  const auto later = std::span(static_cast<const char*>(data), size).subspan(known);
  if (std::ranges::any_of(later, [](char byte) { return byte != 0; }))
    fail(ErrorCode::unsupported, "{}: a field is set that nestrnn {} lacks", name, version());
}

Device c::device_from(int32_t number) {
  require(number >= 0, "expected NESTRNN_DEVICE_CPU or NESTRNN_DEVICE_CUDA + n as a device, got {}",
          number);
  return number == NESTRNN_DEVICE_CPU ? Device::cpu() : Device::cuda(number - NESTRNN_DEVICE_CUDA);
}

// NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is a literal
const char* nestrnn_version() { return version().data(); }

int32_t nestrnn_status_code(const nestrnn_status* status) {
  return status != nullptr ? status->code : NESTRNN_OK;
}

const char* nestrnn_status_message(const nestrnn_status* status) {
  return status != nullptr ? status->message : "";
}

void nestrnn_status_free(nestrnn_status* status) {
  if (status != &no_memory) delete status;
}

nestrnn_status* nestrnn_set_log_callback(nestrnn_log_callback callback, void* user, int32_t level) {
  return c::guarded([&] {
    require(level >= NESTRNN_LOG_DEBUG && level <= NESTRNN_LOG_WARNING, "there is no log level {}",
            level);
    const LogSink sink = [=](LogLevel message_level, std::string_view message) {
      callback(user, static_cast<int32_t>(message_level), std::string(message).c_str());
    };
    set_log_sink(callback != nullptr ? sink : nullptr, static_cast<LogLevel>(level));
  });
}

Limits c::limits_from(const nestrnn_limits* wanted) {
  const nestrnn_limits from = read_struct(wanted, "limits", offsetof(nestrnn_limits, max_load_ms));
  Limits limits;
  set_unless_zero(limits.max_bytes, from.max_bytes);
  set_unless_zero(limits.max_header_bytes, from.max_header_bytes);
  set_unless_zero(limits.max_tensors, from.max_tensors);
  set_unless_zero(limits.max_depth, from.max_depth);
  set_unless_zero(limits.max_iterations, from.max_iterations);
  set_unless_zero(limits.max_load_ms, from.max_load_ms);
  set_unless_zero(limits.max_run_bytes, from.max_run_bytes);
  set_unless_zero(limits.max_operations, from.max_operations);
  return limits;
}
