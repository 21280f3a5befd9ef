// Copying tensors, and reading and writing their elements.
#include "nestrnn/core/tensor.h"

#include <cstring>

#include "core/internal/backend.h"
#include "core/internal/check.h"
#include "core/internal/tensor_access.h"
#include "core/internal/trace.h"

namespace nestrnn {

using internal::byte_size;
using internal::cuda_backend;
using internal::raw;
using internal::require;

namespace {

// A copy to `device`, which may be the device that `x` is already on.
Tensor traced_copy(const Tensor& x, Device device) {
  using namespace internal;
  if (is_recorded(x) && device != x.device())
    throw Unrecordable("it moves a value that depends on the data to another device");
  const auto copy = [device](Inputs in) {
    return in[0].device() == device ? in[0].clone() : in[0].to(device);
  };
  return trace_one(
      broadcasting({
          .name = "copy",
          .run = copy,
          .gradient = [home = x.device()](const Backward& b) { return b.gradient().to(home); },
          .primitive = primitive::Reshape{},
          .result = spec_of(x),
      }),
      {x});
}

}  // namespace

void detail::fail_undefined() {
  internal::fail(ErrorCode::invalid_argument, "expected a tensor, got an undefined one (None)");
}

Tensor Tensor::copy_of(const void* values, size_t count, DType dtype, const Shape& shape) {
  require(shape.elements() == static_cast<int64_t>(count),
          "Tensor::of: expected {} values for shape {}, got {}", shape.elements(), shape, count);
  Tensor tensor = empty(shape, dtype);
  if (count > 0) std::memcpy(raw(tensor), values, byte_size(tensor));
  return tensor;
}

Tensor Tensor::to(Device device) const {
  const Device source = this->device();
  if (source == device) return *this;
  if (internal::is_traced(*this)) return traced_copy(*this, device);
  if (!source.is_cpu() && !device.is_cpu()) return to(Device::cpu()).to(device);
  const Tensor from = contiguous();
  Tensor result = empty(shape(), dtype(), device);
  if (device.is_cpu()) {
    cuda_backend(source.index()).download(raw(from), raw(result), byte_size(from));
  } else {
    cuda_backend(device.index()).upload(raw(from), raw(result), byte_size(from));
  }
  return result;
}

Tensor Tensor::contiguous() const { return is_contiguous() ? *this : clone(); }

Tensor Tensor::clone() const {
  if (internal::is_traced(*this)) return traced_copy(*this, device());
  Tensor result = empty(shape(), dtype(), device());
  if (size() > 0) internal::backend_of(result).copy(*this, result);
  return result;
}

const void* Tensor::readable(DType dtype) const {
  require(this->dtype() == dtype, "can't read {} as {}: cast it first", *this, dtype);
  require(device().is_cpu(), "can't read {} in place: bring it to the CPU first", *this);
  require(is_contiguous(), "can't read this view of {} in place: call contiguous() first", *this);
  return raw(internal::is_traced(*this) ? internal::value_of(*this) : *this);
}

void* Tensor::writable(DType dtype) {
  readable(dtype);
  require(internal::is_writable(*this),
          "can't write to {}: its memory is shared or read-only; write to a clone()", *this);
  return raw(*this);
}

Tensor Tensor::single_on_host() const {
  require(size() == 1, "item: expected one element, got {}", *this);
  return to(Device::cpu());
}

}  // namespace nestrnn
