// NumPy arrays as tensors, and back.
#pragma once

#include <string_view>
#include <vector>

#include "gil.h"
#include "nestrnn/core/spec.h"

namespace nestrnn::python {

void import_numpy();

/// Lends arrays to the library as tensors, and keeps them alive meanwhile.
class Loans {
 public:
  /// It copies only if the array has another dtype, or is not in row-major order. `name` is for
  /// errors.
  Tensor borrow(nb::handle array, DType dtype, std::string_view name);

 private:
  std::vector<nb::object> arrays_;
};

/// An array that shares its memory with nothing else. bfloat16, which NumPy lacks, becomes float32.
nb::object to_array(Tensor tensor);

/// (dtype, shape), with None for an open size, or for a shape of unknown rank.
nb::tuple describe(const TensorSpec& spec);

}  // namespace nestrnn::python
