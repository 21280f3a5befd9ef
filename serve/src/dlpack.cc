#include "nestrnn/serve/dlpack.h"

#include <array>
#include <cstring>

#include <dlpack/dlpack.h>

#include "core/internal/backend.h"
#include "core/internal/check.h"
#include "core/internal/tensor_access.h"

#ifndef DLPACK_MAJOR_VERSION
// The layout of DLPack 1.0, which Debian 12's header predates.
struct DLManagedTensorVersioned {
  struct {
    uint32_t major;
    uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace nestrnn::detail {

using namespace internal;

namespace {

constexpr uint64_t kDlReadOnly = 1;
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

Tensor borrow_strided(const DLTensor& from, bool is_read_only, std::shared_ptr<void> owner) {
  require(from.ndim >= 0 && from.ndim <= kMaxRank, "expected a rank of 0 to {}, got {}", kMaxRank,
          from.ndim);
  require(from.ndim == 0 || from.shape != nullptr, "shape: expected a pointer, got null");
  const Shape shape(std::span<const int64_t>(from.shape, from.ndim));
  const auto borrow = [&](const Shape& sizes) {
    const auto* data = static_cast<const std::byte*>(from.data);
    return TensorAccess::borrow(data != nullptr ? data + from.byte_offset : data,
                                dtype_from(from.dtype), sizes, is_read_only,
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

// Ownership moves last, so that a failure leaves `managed` with the caller.
template <class Managed>
Tensor import_tensor(Managed* managed, bool is_read_only, bool takes_ownership) {
  const auto release = [](Managed* theirs) {
    if (theirs->deleter != nullptr) theirs->deleter(theirs);
  };
  const auto owner = std::make_shared<std::unique_ptr<Managed, decltype(release)>>();
  Tensor tensor = borrow_strided(managed->dl_tensor, is_read_only, owner);
  if (takes_ownership) owner->reset(managed);
  return tensor;
}

template <class Managed>
Managed* export_tensor(const Tensor& x) {
  struct Export {
    Managed managed;
    Tensor tensor;
    Shape shape;
    Strides strides;
  };
  const DLDevice device{x.device().is_cpu() ? kDLCPU : kDLCUDA, x.device().index()};
  void* data = raw(x);
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the device is set next.
  auto* held = new Export{{}, x, x.shape(), x.strides()};
  held->managed.dl_tensor = {
      data, device, x.rank(), dl_type_of(x.dtype()), held->shape.begin(), held->strides.begin(), 0};
  held->managed.manager_ctx = held;
  held->managed.deleter = [](Managed* self) {
    const std::unique_ptr<Export> ours(static_cast<Export*>(self->manager_ctx));
    // A framework lets go of a tensor while its kernels that read it are still queued.
    if (const Device on = ours->tensor.device(); !on.is_cpu())
      cuda_backend(on.index()).wait_for_host_stream();
  };
  return &held->managed;
}

}  // namespace

Tensor from_dlpack(DLManagedTensor* managed, bool takes_ownership) {
  return import_tensor(managed, false, takes_ownership);
}

Tensor from_dlpack(DLManagedTensorVersioned* managed, bool takes_ownership) {
  if (managed->version.major != 1)
    fail(ErrorCode::unsupported, "DLPack {} is not supported, only 1", managed->version.major);
  return import_tensor(managed, (managed->flags & kDlReadOnly) != 0, takes_ownership);
}

DLManagedTensor* to_dlpack(const Tensor& tensor) {
  require(!is_borrowed(tensor) || is_writable(tensor),
          "a read-only tensor needs DLPack's versioned form, which has a flag for that");
  return export_tensor<DLManagedTensor>(tensor);
}

DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor, bool is_read_only) {
  auto* managed = export_tensor<DLManagedTensorVersioned>(tensor);
  managed->version = {1, 0};
  managed->flags = is_read_only ? kDlReadOnly : 0;
  return managed;
}

void free_dlpack(DLManagedTensor* managed) noexcept { managed->deleter(managed); }
void free_dlpack(DLManagedTensorVersioned* managed) noexcept { managed->deleter(managed); }

bool may_write(const Tensor& tensor) { return is_writable(tensor); }

void copy_to_borrowed(const Tensor& from, const Tensor& to) {
  require(is_borrowed(to) && is_writable(to) && spec_of(from) == spec_of(to),
          "expected writable memory for {}, got {}", from, to);
  if (to.size() > 0) backend_of(to).copy(from.to(to.device()), to);
  synchronize(to.device());
}

}  // namespace nestrnn::detail
