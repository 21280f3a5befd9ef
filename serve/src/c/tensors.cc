#include "core/internal/tensor_access.h"
#include "nestrnn/serve/dlpack.h"
#include "serve/src/c/boundary.h"

using namespace nestrnn;
using namespace nestrnn::internal;
using namespace nestrnn::internal::c;

namespace {

static_assert(static_cast<int>(DType::int16) == NESTRNN_DTYPE_INT16);

Shape shape_from(const int64_t* sizes, int32_t rank) {
  require(rank >= 0 && rank <= kMaxRank, "expected a rank of 0 to {}, got {}", kMaxRank, rank);
  return Shape(array_of(sizes, rank, "shape"));
}

// Allocates the handle first, since nothing may fail once the tensor owns `managed`.
template <class Managed>
nestrnn_status* import_tensor(Managed* managed, nestrnn_tensor** tensor) {
  return guarded([&] {
    nestrnn_tensor*& out = deref(tensor, "tensor");
    auto handle = std::make_unique<nestrnn_tensor>();
    deref(managed, "managed");
    handle->value = detail::from_dlpack(managed, true);
    out = handle.release();
  });
}

}  // namespace

nestrnn_status* nestrnn_tensor_borrow(void* data, int32_t dtype, const int64_t* shape, int32_t rank,
                                      int32_t device, nestrnn_tensor** tensor) {
  return guarded([&] {
    nestrnn_tensor*& out = deref(tensor, "tensor");
    require(dtype >= 0 && dtype <= NESTRNN_DTYPE_INT16, "there is no dtype {}", dtype);
    out = new nestrnn_tensor{TensorAccess::borrow(data, static_cast<DType>(dtype),
                                                  shape_from(shape, rank), false,
                                                  {.device = device_from(device)})};
  });
}

nestrnn_status* nestrnn_tensor_copy(const nestrnn_tensor* original, int32_t device,
                                    nestrnn_tensor** copy) {
  return guarded([&] {
    nestrnn_tensor*& out = deref(copy, "copy");
    const Tensor& x = deref(original, "original").value;
    const Device to = device_from(device);
    Tensor result = x.device() == to ? x.clone() : x.to(to);
    synchronize(to);
    out = new nestrnn_tensor{std::move(result)};
  });
}

nestrnn_status* nestrnn_tensor_from_dlpack(DLManagedTensor* managed, nestrnn_tensor** tensor) {
  return import_tensor(managed, tensor);
}

nestrnn_status* nestrnn_tensor_from_dlpack_versioned(DLManagedTensorVersioned* managed,
                                                     nestrnn_tensor** tensor) {
  return import_tensor(managed, tensor);
}

nestrnn_status* nestrnn_tensor_to_dlpack(const nestrnn_tensor* tensor, DLManagedTensor** managed) {
  return guarded([&] {
    DLManagedTensor*& out = deref(managed, "managed");
    out = detail::to_dlpack(deref(tensor, "tensor").value);
  });
}

nestrnn_status* nestrnn_tensor_to_dlpack_versioned(const nestrnn_tensor* tensor,
                                                   DLManagedTensorVersioned** managed) {
  return guarded([&] {
    DLManagedTensorVersioned*& out = deref(managed, "managed");
    const Tensor& x = deref(tensor, "tensor").value;
    out = detail::to_dlpack_versioned(x, !is_writable(x));
  });
}

nestrnn_status* nestrnn_tensor_describe(const nestrnn_tensor* tensor, nestrnn_tensor_info* info) {
  return guarded([&] {
    const Tensor& x = deref(tensor, "tensor").value;
    const int32_t device =
        x.device().is_cpu() ? NESTRNN_DEVICE_CPU : NESTRNN_DEVICE_CUDA + x.device().index();
    write_struct({0, raw(x), static_cast<int32_t>(x.dtype()), device, x.rank(), x.shape().begin(),
                  x.strides().begin()},
                 info, "info");
  });
}

void nestrnn_tensor_free(nestrnn_tensor* tensor) { delete tensor; }
