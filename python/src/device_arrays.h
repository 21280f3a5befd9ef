// Arrays in a GPU's memory, which come and go through DLPack with no copy.
#pragma once

#include <vector>

#include "gil.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::python {

/// Undefined unless `array` says that it is on a GPU. What keeps its memory alive joins `owners`.
/// Its producer orders its work before CUDA's legacy default stream, so use it on that stream
/// alone.
Tensor borrow_device_array(nb::handle array, std::vector<nb::object>& owners);

/// A nestrnn.DeviceArray, for a tensor whose work has finished.
nb::object to_device_array(Tensor tensor);

}  // namespace nestrnn::python
