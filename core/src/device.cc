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

void internal::check_precision(Precision precision, Device device) {
  if (precision == Precision::int8 && !device.is_cpu())
    fail(ErrorCode::unsupported, "the precision int8 is for the CPU; on a GPU use float16 or tf32");
  if (precision == Precision::tf32 && device.is_cpu())
    fail(ErrorCode::unsupported, "the precision tf32 is for a GPU; on the CPU use float16 or int8");
}

}  // namespace nestrnn
