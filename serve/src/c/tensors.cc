#include <algorithm>
#include <array>

#include <dlpack/dlpack.h>

#include "core/internal/tensor_access.h"
#include "serve/src/c/boundary.h"

using namespace nestrnn;
using namespace nestrnn::internal;
using namespace nestrnn::internal::c;

namespace {

static_assert(static_cast<int>(DType::int16) == NESTRNN_DTYPE_INT16);

constexpr uint8_t kDlBool = 6;  // which Debian's header predates

// In the order of DType.
constexpr std::array<uint8_t, 10> kDlCodes{kDLFloat, kDLFloat, kDLFloat, kDLBfloat, kDLInt,
                                           kDLInt,   kDlBool,  kDLUInt,  kDLInt,    kDLInt};

DLDataType dl_type_of(DType dtype) {
  return {kDlCodes[static_cast<size_t>(dtype)], static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

DType dtype_from(DLDataType type) {
  for (size_t i = 0; i < kDlCodes.size(); ++i) {
    const DLDataType ours = dl_type_of(static_cast<DType>(i));
    if (ours.code == type.code && ours.bits == type.bits && type.lanes == 1)
      return static_cast<DType>(i);
  }
  fail(ErrorCode::unsupported, "DLPack's type code {} with {} bits and {} lanes is not supported",
       type.code, type.bits, type.lanes);
}

Device device_of(const DLTensor& tensor) {
  int32_t type = 0;  // as a number, since a later DLPack has more than this header names
  std::memcpy(&type, &tensor.device.device_type, sizeof(type));
  if (type == kDLCPU || type == kDLCUDAHost) return Device::cpu();
  if (type == kDLCUDA || type == kDLCUDAManaged) return Device::cuda(tensor.device.device_id);
  fail(ErrorCode::unsupported, "DLPack's device type {} is not supported", type);
}

Shape shape_from(const int64_t* sizes, int32_t rank) {
  require(rank >= 0 && rank <= kMaxRank, "expected a rank of 0 to {}, got {}", kMaxRank, rank);
  return Shape(array_of(sizes, rank, "shape"));
}

Tensor borrow_strided(const DLTensor& from, std::shared_ptr<void> owner) {
  const Shape shape = shape_from(from.shape, from.ndim);
  const auto borrow = [&](const Shape& sizes) {
    const auto* data = static_cast<const std::byte*>(from.data);
    return TensorAccess::borrow(data != nullptr ? data + from.byte_offset : data,
                                dtype_from(from.dtype), sizes, false,
                                {std::move(owner), device_of(from)});
  };
  if (from.strides == nullptr || shape.elements() == 0) return borrow(shape);
  Strides strides = row_major_strides(shape);
  int64_t extent = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;  // its stride may be anything
    strides[axis] = from.strides[axis];
    if (strides[axis] < 0) fail(ErrorCode::unsupported, "negative strides are not supported");
    extent += Shape{shape[axis] - 1, strides[axis]}.elements();
  }
  return view(borrow({extent}), shape, strides);
}

struct Export {
  DLManagedTensor managed;
  Tensor tensor;
  Shape shape;
  Strides strides;
};

}  // namespace

nestrnn_status* nestrnn_tensor_borrow(void* data, int32_t dtype, const int64_t* shape, int32_t rank,
                                      int32_t device, nestrnn_tensor** tensor) {
  return guarded([&] {
    nestrnn_tensor*& place = given(tensor, "tensor");
    require(dtype >= 0 && dtype <= NESTRNN_DTYPE_INT16, "there is no dtype {}", dtype);
    place = new nestrnn_tensor{TensorAccess::borrow(data, static_cast<DType>(dtype),
                                                    shape_from(shape, rank), false,
                                                    {.device = device_from(device)})};
  });
}

nestrnn_status* nestrnn_tensor_copy(const nestrnn_tensor* original, int32_t device,
                                    nestrnn_tensor** copy) {
  return guarded([&] {
    nestrnn_tensor*& place = given(copy, "copy");
    const Tensor& x = given(original, "original").value;
    const Device to = device_from(device);
    Tensor result = x.device() == to ? x.clone() : x.to(to);
    synchronize(to);
    place = new nestrnn_tensor{std::move(result)};
  });
}

nestrnn_status* nestrnn_tensor_from_dlpack(DLManagedTensor* managed, nestrnn_tensor** tensor) {
  return guarded([&] {
    nestrnn_tensor*& place = given(tensor, "tensor");
    // It is handed over last, so that a failure leaves it with the caller.
    const auto release = [](DLManagedTensor* theirs) {
      if (theirs->deleter != nullptr) theirs->deleter(theirs);
    };
    const auto owner = std::make_shared<std::unique_ptr<DLManagedTensor, decltype(release)>>();
    place = new nestrnn_tensor{borrow_strided(given(managed, "managed").dl_tensor, owner)};
    owner->reset(managed);
  });
}

nestrnn_status* nestrnn_tensor_to_dlpack(const nestrnn_tensor* tensor, DLManagedTensor** managed) {
  return guarded([&] {
    DLManagedTensor*& place = given(managed, "managed");
    const Tensor& x = given(tensor, "tensor").value;
    const DLDevice device{x.device().is_cpu() ? kDLCPU : kDLCUDA, x.device().index()};
    const DLTensor described{raw(x), device, x.rank(), dl_type_of(x.dtype()), nullptr, nullptr, 0};
    const auto release = [](DLManagedTensor* self) {
      delete static_cast<Export*>(self->manager_ctx);
    };
    auto* held = new Export{{described, nullptr, release}, x, x.shape(), x.strides()};
    held->managed.dl_tensor.shape = held->shape.begin();
    held->managed.dl_tensor.strides = held->strides.begin();
    held->managed.manager_ctx = held;
    place = &held->managed;
  });
}

nestrnn_status* nestrnn_tensor_describe(const nestrnn_tensor* tensor, nestrnn_tensor_info* info) {
  return guarded([&] {
    const Tensor& x = given(tensor, "tensor").value;
    const int32_t device =
        x.device().is_cpu() ? NESTRNN_DEVICE_CPU : NESTRNN_DEVICE_CUDA + x.device().index();
    write_struct({0, raw(x), static_cast<int32_t>(x.dtype()), device, x.rank(), x.shape().begin(),
                  x.strides().begin()},
                 info, "info");
  });
}

void nestrnn_tensor_free(nestrnn_tensor* tensor) { delete tensor; }
