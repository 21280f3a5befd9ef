#include "arrays.h"

#include <algorithm>
#include <cstring>
#include <memory>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include "device_arrays.h"
#include "errors.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::python {
namespace {

// Up to this size, a copy is faster than handing the tensor's memory to NumPy.
constexpr size_t kMaxBytesToCopy = 8 << 10;

// Calls `visit(T(), NumPy's type number)`. float16 and bfloat16 have no C++ type, and use float32.
template <class Visit>
auto visit_dtype(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::float64: return visit(double{}, NPY_FLOAT64);
    case DType::int32: return visit(int32_t{}, NPY_INT32);
    case DType::int64: return visit(int64_t{}, NPY_INT64);
    case DType::boolean: return visit(bool{}, NPY_BOOL);
    case DType::uint8: return visit(uint8_t{}, NPY_UINT8);
    case DType::int8: return visit(int8_t{}, NPY_INT8);
    case DType::int16: return visit(int16_t{}, NPY_INT16);
    default: return visit(float{}, NPY_FLOAT32);
  }
}

PyArrayObject* as_numpy(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

bool is_ready(nb::handle array, int type) {
  return PyArray_CheckExact(array.ptr()) && PyArray_TYPE(as_numpy(array)) == type &&
         PyArray_ISCARRAY_RO(as_numpy(array));
}

nb::object converted(nb::handle value, DType dtype, std::string_view name) {
  const nb::object convert = nb::module_::import_("nestrnn._arrays").attr("convert");
  return call(convert, {value.ptr(), to_str(to_string(dtype)).ptr(), to_str(name).ptr()});
}

template <class T>
nb::object hand_over(Tensor tensor, int type) {
  auto owner = std::make_unique<Tensor>(std::move(tensor));
  T* data = nullptr;
  try {
    data = owner->mutable_data<T>().data();
  } catch (const Error&) {  // it is a constant of the model, an input, or another output too
    *owner = owner->clone();
    data = owner->mutable_data<T>().data();
  }
  nb::object array =
      checked(PyArray_SimpleNewFromData(owner->rank(), owner->shape().begin(), type, data));
  nb::capsule base(owner.get(), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  std::ignore = owner.release();
  if (PyArray_SetBaseObject(as_numpy(array), base.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
}

Tensor Loans::borrow(nb::handle array, DType dtype, std::string_view name) {
  Tensor on_gpu = PyArray_Check(array.ptr()) != 0 ? Tensor() : borrow_device_array(array, arrays_);
  if (on_gpu.defined()) {
    if (!device_) {
      fail(ErrorCode::type_mismatch, "{}: only Session and Streams take an array that is on a GPU",
           name);
    }
    if (on_gpu.dtype() != dtype || on_gpu.device() != *device_) {
      fail(ErrorCode::invalid_argument, "{}: expected {} on {}, got {} on {}", name,
           to_string(dtype), to_string(*device_), to_string(on_gpu.dtype()),
           to_string(on_gpu.device()));
    }
    has_device_arrays_ = true;
    return on_gpu;
  }
  const Tensor tensor = visit_dtype(dtype, [&]<class T>(T, int type) {
    PyArrayObject* ready = as_numpy(arrays_.emplace_back(
        is_ready(array, type) ? nb::borrow(array) : converted(array, dtype, name)));
    const int rank = PyArray_NDIM(ready);
    if (rank > kMaxRank)
      fail(ErrorCode::invalid_argument, "{}: expected at most {} axes, got {}", name, kMaxRank,
           rank);
    return Tensor::borrow(static_cast<const T*>(PyArray_DATA(ready)),
                          Shape(std::span<const int64_t>(PyArray_DIMS(ready), rank)));
  });
  return tensor.dtype() == dtype ? tensor : cast(tensor, dtype);
}

nb::object to_array(Tensor tensor) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::float16 || dtype == DType::bfloat16) tensor = cast(tensor, DType::float32);
  tensor = tensor.to(Device::cpu()).contiguous();
  nb::object array = visit_dtype(dtype, [&]<class T>(T, int type) {
    const std::span<const T> values = tensor.data<T>();
    if (values.size_bytes() > kMaxBytesToCopy) return hand_over<T>(std::move(tensor), type);
    nb::object copy = checked(PyArray_SimpleNew(tensor.rank(), tensor.shape().begin(), type));
    std::ranges::copy(values, static_cast<T*>(PyArray_DATA(as_numpy(copy))));
    return copy;
  });
  if (dtype != DType::float16) return array;
  return call(nb::object(array.attr("astype")), {to_str("float16").ptr()});
}

nb::tuple describe(const TensorSpec& spec) {
  const nb::object dtype = to_str(to_string(spec.dtype()));
  if (!spec.has_rank()) return nb::make_tuple(dtype, nb::none());
  nb::list sizes;
  for (const int64_t size : spec.shape())
    sizes.append(size == kUnknown ? nb::none() : nb::cast(size));
  return nb::make_tuple(dtype, nb::tuple(sizes));
}

}  // namespace nestrnn::python
