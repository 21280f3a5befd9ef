// Converts between NumPy arrays and tensors.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "gil.h"
#include "nestrnn/core/spec.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::python {

void import_numpy();

/// Lends arrays to the library as tensors, and keeps them alive meanwhile.
class Loans {
 public:
  Loans() = default;
  /// Also accepts arrays on this device. For sessions that run on CUDA's legacy default stream.
  explicit Loans(Device device) : device_(device) {}

  bool has_device_arrays() const { return has_device_arrays_; }

  /// It copies only if the array has another dtype, or is not in row-major order. `name` is for
  /// errors.
  Tensor borrow(nb::handle array, DType dtype, std::string_view name);

 private:
  std::vector<nb::object> arrays_;
  std::optional<Device> device_;
  bool has_device_arrays_ = false;
};

/// An array that shares its memory with nothing else. bfloat16, which NumPy lacks, becomes float32.
nb::object to_array(Tensor tensor);

/// (dtype, shape), with None for an open size, or for a shape of unknown rank.
nb::tuple describe(const TensorSpec& spec);

}  // namespace nestrnn::python
