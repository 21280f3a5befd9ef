// Arrays in a GPU's memory, which come and go through DLPack with no copy.
#pragma once

#include <vector>

#include "gil.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::python {

/// Undefined unless `array` says that it is on a GPU. Appends to `owners` the object that keeps the
/// memory alive. The producer synchronises only with CUDA's legacy default stream, so use the
/// tensor on that stream alone.
Tensor borrow_device_array(nb::handle array, std::vector<nb::object>& owners);

/// A nestrnn.DeviceArray, for a tensor whose work has finished.
nb::object to_device_array(Tensor tensor);

}  // namespace nestrnn::python
