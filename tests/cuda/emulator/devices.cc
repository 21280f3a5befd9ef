// Devices and errors.
#include <utility>

#include "emulator.h"

namespace emulator {
namespace {

thread_local int device = 0;
thread_local cudaError_t last_error = cudaSuccess;

}  // namespace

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

int current_device() { return device; }

}  // namespace emulator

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
  *device = emulator::device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= emulator::kDevices) return emulator::report(cudaErrorInvalidDevice);
  emulator::device = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  *value = attribute == cudaDevAttrMultiProcessorCount ? emulator::kProcessors
                                                       : emulator::kMostSharedBytes;
  return cudaSuccess;
}
