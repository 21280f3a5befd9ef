// What the library's own code may do with a tensor, and its users may not.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

struct TensorAccess {
  static const detail::TensorBody& body(const Tensor& tensor) { return tensor.body(); }
  static detail::TensorBody* pointer(const Tensor& tensor) { return tensor.body_; }

  /// `Tensor::borrow`, for a dtype that is known only at run time.
  static Tensor borrow(const void* data, DType dtype, const Shape& shape, bool read_only,
                       BorrowOptions options) {
    return Tensor::borrowed(data, dtype, shape, read_only, std::move(options));
  }

  /// Takes over one reference.
  static Tensor adopt(detail::TensorBody* body) {
    Tensor tensor;
    tensor.body_ = body;
    return tensor;
  }
};

/// Whether the tensor is a transform's wrapper: see trace.h.
inline bool is_traced(const Tensor& tensor) {
  return tensor.defined() && TensorAccess::body(tensor).ownership == detail::Ownership::traced;
}

/// A traced tensor with the dtype and device of `value`, which reports `shape` and holds `tracer`.
Tensor wrapper(const Tensor& value, const Shape& shape, std::shared_ptr<void> tracer);

[[noreturn]] void fail_traced(const Tensor& tensor);

/// The first element, on whatever device, with no check of dtype or ownership.
template <class T = std::byte>
T* raw(const Tensor& tensor) {
  if (is_traced(tensor)) fail_traced(tensor);
  return reinterpret_cast<T*>(TensorAccess::body(tensor).data);
}

template <class T = std::byte>
T* raw_or_null(const Tensor& tensor) {
  return tensor.defined() ? raw<T>(tensor) : nullptr;
}

inline int64_t byte_size(const Tensor& tensor) { return tensor.size() * size_of(tensor.dtype()); }

/// A view of the memory of `x`, starting `offset` elements after the first element of `x`.
Tensor view(const Tensor& x, const Shape& shape, const Strides& strides, int64_t offset = 0);

/// A view of `count` indices along `axis`, which are in range.
Tensor narrow(const Tensor& x, int axis, int64_t begin, int64_t count, int64_t step = 1);

Strides row_major_strides(const Shape& shape);

/// Strides that read the same elements in another shape, if there are any. Neither shape is empty.
std::optional<Strides> reshaped_strides(const Shape& old_shape, const Strides& old_strides,
                                        const Shape& shape);

/// Whether the memory belongs to the host application, through `Tensor::borrow`.
inline bool is_borrowed(const Tensor& tensor) {
  return TensorAccess::body(tensor).ownership >= detail::Ownership::host;
}

/// Whether writing changes no value that someone else relies on: the memory is borrowed and not
/// const, or has no other handle.
bool is_writable(const Tensor& tensor);

/// Whether the address ranges of the two tensors share a byte.
bool overlap(const Tensor& a, const Tensor& b);

}  // namespace nestrnn::internal
