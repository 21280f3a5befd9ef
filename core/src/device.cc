#include "nestrnn/core/device.h"

#include "core/internal/backend.h"
#include "core/internal/check.h"

namespace nestrnn {

Device Device::cuda(int index) {
  internal::require(index >= 0, "Device::cuda: expected an index of 0 or more, got {}", index);
  Device device;
  device.gpu_ = index;
  return device;
}

void synchronize(Device device) {
  if (!device.is_cpu()) internal::cuda_backend(device.index()).synchronize();
}

std::string to_string(Device device) {
  return device.is_cpu() ? "cpu" : "cuda:" + std::to_string(device.index());
}

}  // namespace nestrnn
