#include "device_arrays.h"

#include "arrays.h"
#include "bindings.h"
#include "errors.h"
#include "nestrnn/serve/dlpack.h"

namespace nestrnn::python {
namespace {

constexpr const char* kPlainName = "dltensor";
constexpr const char* kVersionedName = "dltensor_versioned";

// A consumer renames the capsule when it takes the tensor over.
template <class Managed>
nb::object to_capsule(Managed* managed) {
  static constexpr const char* kName =
      std::is_same_v<Managed, DLManagedTensor> ? kPlainName : kVersionedName;
  PyObject* capsule = PyCapsule_New(managed, kName, [](PyObject* self) {
    if (PyCapsule_IsValid(self, kName) != 0)
      detail::free_dlpack(static_cast<Managed*>(PyCapsule_GetPointer(self, kName)));
  });
  if (capsule != nullptr) return nb::steal(capsule);
  detail::free_dlpack(managed);
  throw nb::python_error();
}

struct DeviceTensor {
  Tensor tensor;
};

nb::object helper(const char* name) {
  return nb::module_::import_("nestrnn._device_arrays").attr(name);
}

}  // namespace

Tensor borrow_device_array(nb::handle array, std::vector<nb::object>& owners) {
  if (!nb::hasattr(array, "__dlpack_device__")) return {};
  PyObject* capsule = owners.emplace_back(call(helper("capsule_of"), {array.ptr()})).ptr();
  if (capsule == Py_None) return {};
  if (PyCapsule_IsValid(capsule, kVersionedName) != 0) {
    return detail::from_dlpack(
        static_cast<DLManagedTensorVersioned*>(PyCapsule_GetPointer(capsule, kVersionedName)),
        false);
  }
  auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kPlainName));
  if (managed == nullptr) throw nb::python_error();
  return detail::from_dlpack(managed, false);
}

nb::object to_device_array(Tensor tensor) {
  if (!detail::may_write(tensor)) {  // it is a constant of the model, or another output too
    tensor = tensor.clone();
    synchronize(tensor.device());
  }
  return call(helper("DeviceArray"), {nb::cast(DeviceTensor{std::move(tensor)}).ptr()});
}

void bind_device_arrays(nb::module_& module) {
  nb::class_<DeviceTensor>(module, "DeviceTensor")
      .def("spec", [](const DeviceTensor& self) { return describe(spec_of(self.tensor)); })
      .def("gpu",
           [](const DeviceTensor& self) {
             const Device device = self.tensor.device();
             return device.is_cpu() ? nb::none() : nb::cast(device.index());
           })
      .def("capsule", [](const DeviceTensor& self, bool is_versioned) {
        return is_versioned ? to_capsule(detail::to_dlpack_versioned(self.tensor, false))
                            : to_capsule(detail::to_dlpack(self.tensor));
      });
}

}  // namespace nestrnn::python
