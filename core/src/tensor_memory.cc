// How tensors get, share and give up their memory.
#include <new>

#include "core/internal/backend.h"
#include "core/internal/check.h"
#include "core/internal/tensor_access.h"
#include "nestrnn/core/blocks.h"

namespace nestrnn {

using detail::Ownership;
using detail::TensorBody;
using internal::require;
using internal::TensorAccess;

namespace {

// A CPU tensor's elements follow its body in one block.
constexpr size_t kBodyBytes = internal::round_up(sizeof(TensorBody), detail::kBlockAlignment);

void fill_row_major(Strides& sizes) {
  int64_t stride = 1;
  for (int64_t* axis = sizes.end(); axis != sizes.begin();)
    stride *= std::exchange(*--axis, stride);
}

// Shapes are copied whole and then edited in place. Editing first and then copying stalls the
// processor, which can't forward small stores to a wide load, and would take a third of a small
// op's time.
TensorBody* new_body(const Shape& shape, const Strides& strides, DType dtype, size_t data_bytes) {
  auto* block = static_cast<std::byte*>(detail::allocate_block(kBodyBytes + data_bytes));
  auto* body = new (block) TensorBody;
  body->data = block + kBodyBytes;
  body->dtype = dtype;
  body->block_bytes = kBodyBytes + data_bytes;
  body->shape = shape;
  body->strides = strides;
  return body;
}

TensorBody* new_row_major(const Shape& shape, int64_t size, DType dtype, size_t data_bytes) {
  TensorBody* body = new_body(shape, shape, dtype, data_bytes);
  body->size = size;
  fill_row_major(body->strides);
  return body;
}

bool is_row_major(const Shape& shape, const Strides& strides) {
  int64_t expected = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    const int64_t size = shape.begin()[axis];
    if (size != 1 && strides.begin()[axis] != expected) return false;
    expected *= size;
  }
  return true;
}

// Makes a fresh body, whose shape and strides are final, into a view of `x`.
Tensor attach(TensorBody* body, const Tensor& x, int64_t size, int64_t offset) {
  const TensorBody& source = TensorAccess::body(x);
  body->data = source.data + (size == 0 ? 0 : offset * size_of(source.dtype));
  body->size = size;
  body->device = source.device;
  body->ownership = source.ownership;
  body->contiguous = size == 0 || is_row_major(body->shape, body->strides);
  body->base = source.base != nullptr ? source.base : TensorAccess::pointer(x);
  body->base->references.fetch_add(1, std::memory_order_relaxed);
  return TensorAccess::adopt(body);
}

const std::byte* end_of(const Tensor& tensor) {
  if (tensor.is_contiguous()) return internal::raw(tensor) + internal::byte_size(tensor);
  int64_t last = 0;
  for (int axis = 0; axis < tensor.rank(); ++axis) {
    last += (tensor.shape(axis) - 1) * tensor.strides()[axis];
  }
  return internal::raw(tensor) + (last + 1) * size_of(tensor.dtype());
}

}  // namespace

void detail::destroy(TensorBody* body) noexcept {
  const Tensor base = TensorAccess::adopt(body->base);
  const size_t bytes = body->block_bytes;
  body->~TensorBody();
  free_block(body, bytes);
}

Tensor Tensor::empty(const Shape& shape, DType dtype, Device device) {
  const int64_t size = shape.elements();
  const auto bytes = static_cast<size_t>(size * size_of(dtype));
  Tensor tensor =
      TensorAccess::adopt(new_row_major(shape, size, dtype, device.is_cpu() ? bytes : 0));
  if (!device.is_cpu()) {
    tensor.body_->device = device;
    tensor.body_->owner = internal::cuda_backend(device.index()).allocate(bytes);
    // An empty tensor keeps an address that nothing reads, since offsets from null are undefined.
    if (bytes > 0) tensor.body_->data = static_cast<std::byte*>(tensor.body_->owner.get());
  }
  return tensor;
}

Tensor Tensor::borrowed(const void* data, DType dtype, const Shape& shape, bool read_only,
                        BorrowOptions options) {
  const int64_t size = shape.elements();
  require(data != nullptr || size == 0, "Tensor::borrow: a null pointer for shape {}", shape);
  require(reinterpret_cast<uintptr_t>(data) % size_of(dtype) == 0,
          "Tensor::borrow: the address is not aligned for {}", dtype);
  if (!options.device.is_cpu())
    options.owner = internal::cuda_backend(options.device.index()).guard(std::move(options.owner));
  TensorBody* body = new_row_major(shape, size, dtype, 0);
  if (data != nullptr) body->data = static_cast<std::byte*>(const_cast<void*>(data));
  body->ownership = read_only ? Ownership::host_read_only : Ownership::host;
  body->owner = std::move(options.owner);
  body->device = options.device;
  return TensorAccess::adopt(body);
}

namespace internal {

Tensor view(const Tensor& x, const Shape& shape, const Strides& strides, int64_t offset) {
  if (is_traced(x)) fail_traced(x);
  const int64_t size = shape.elements();
  return attach(new_body(shape, strides, x.dtype(), 0), x, size, offset);
}

Tensor narrow(const Tensor& x, int axis, int64_t begin, int64_t count, int64_t step) {
  if (is_traced(x)) fail_traced(x);
  const int64_t offset = begin * x.strides()[axis];
  TensorBody* body = new_body(x.shape(), x.strides(), x.dtype(), 0);
  body->shape[axis] = count;
  if (count > 1) body->strides[axis] *= step;
  int64_t size = 1;
  for (const int64_t extent : body->shape) size *= extent;
  return attach(body, x, size, offset);
}

Tensor wrapper(const Tensor& value, const Shape& shape, std::shared_ptr<void> tracer) {
  TensorBody* body = new_row_major(shape, shape.elements(), value.dtype(), 0);
  body->device = value.device();
  body->ownership = Ownership::traced;
  body->contiguous = value.is_contiguous();
  body->owner = std::move(tracer);
  return TensorAccess::adopt(body);
}

Strides row_major_strides(const Shape& shape) {
  Strides strides = shape;
  fill_row_major(strides);
  return strides;
}

bool is_writable(const Tensor& tensor) {
  const TensorBody& body = TensorAccess::body(tensor);
  if (body.ownership != Ownership::library) return body.ownership == Ownership::host;
  const auto is_alone = [](const TensorBody& b) {
    return b.references.load(std::memory_order_acquire) == 1;
  };
  return is_alone(body) && (body.base == nullptr || is_alone(*body.base));
}

bool overlap(const Tensor& a, const Tensor& b) {
  if (is_traced(a) || is_traced(b)) return false;
  if (a.size() == 0 || b.size() == 0 || a.device() != b.device()) return false;
  return raw(a) < end_of(b) && raw(b) < end_of(a);
}

}  // namespace internal
}  // namespace nestrnn
