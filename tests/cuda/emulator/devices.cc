// Devices, contexts and errors.
#include <array>
#include <map>
#include <string_view>
#include <utility>

#include "cuda/src/runtime.h"
#include "emulator.h"

namespace emulator {
namespace {

struct Context {
  int device;
};

constinit std::array<Context, kDevices> primaries{{{0}, {1}, {2}}};
thread_local Context* context = nullptr;
thread_local cudaError_t last_error = cudaSuccess;

int get_context(void** current) {
  *current = context;
  return 0;
}

int set_context(void* next) {
  context = static_cast<Context*>(next);
  return 0;
}

int get_device(int* handle, int ordinal) {
  *handle = ordinal;
  return 0;
}

int retain_primary(void** primary, int device) {
  *primary = primary_context(device);
  return 0;
}

}  // namespace

void use_context() {
  const auto held = lock();
  if (context == nullptr || context != primary_context(context->device))
    ++counters().calls_in_hosts_context;
}

int& free_processors() {
  static int count = kProcessors;
  return count;
}

Counters& counters() {
  static Counters counts;
  return counts;
}

bool& spoils_captures() {
  static bool spoils = false;
  return spoils;
}

std::unique_lock<std::recursive_mutex> lock() {
  static std::recursive_mutex& mutex = *new std::recursive_mutex;
  return std::unique_lock(mutex);
}

cudaError_t report(cudaError_t status) {
  return status == cudaSuccess ? status : last_error = status;
}

int current_device() { return context != nullptr ? context->device : 0; }
void* current_context() { return context != nullptr ? context : primary_context(0); }
void* primary_context(int device) { return &primaries.at(device); }

void* create_context(int device) {
  static auto& all = *new std::deque<Context>;
  const auto held = lock();
  return context = &all.emplace_back(Context{device});
}

}  // namespace emulator

// This takes the place of the function that loads the real driver.
void* nestrnn::internal::cuda::driver_symbol(const char* name) {
  static const std::map<std::string_view, void*> functions{
      {"cuCtxGetCurrent", reinterpret_cast<void*>(emulator::get_context)},
      {"cuCtxSetCurrent", reinterpret_cast<void*>(emulator::set_context)},
      {"cuDeviceGet", reinterpret_cast<void*>(emulator::get_device)},
      {"cuDevicePrimaryCtxRetain", reinterpret_cast<void*>(emulator::retain_primary)}};
  return functions.at(name);
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation: return "out of memory";
    case cudaErrorInvalidConfiguration: return "invalid configuration argument";
    case cudaErrorInvalidResourceHandle: return "invalid resource handle";
    case cudaErrorLaunchFailure: return "a kernel failed";
    case cudaErrorStreamCaptureUnsupported: return "not permitted while capturing";
    case cudaErrorStreamCaptureInvalidated: return "the capture has failed";
    default: return "invalid argument";
  }
}

cudaError_t cudaGetLastError() { return std::exchange(emulator::last_error, cudaSuccess); }

cudaError_t cudaGetDeviceCount(int* count) {
  *count = emulator::kDevices;
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = emulator::current_device();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= emulator::kDevices) return emulator::report(cudaErrorInvalidDevice);
  emulator::set_context(emulator::primary_context(device));
  return cudaSuccess;
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/, const void* /*kernel*/) {
  const bool is_too_old = emulator::current_device() == emulator::kDevices - 1;
  return emulator::report(is_too_old ? cudaErrorNoKernelImageForDevice : cudaSuccess);
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  switch (attribute) {
    case cudaDevAttrMultiProcessorCount: *value = emulator::kProcessors; break;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: *value = emulator::kMostSharedBytes; break;
    case cudaDevAttrComputeCapabilityMajor:
      *value = device == emulator::kDevices - 1 ? 6 : 9;
      break;
    case cudaDevAttrComputeCapabilityMinor: *value = 0;
  }
  return cudaSuccess;
}
