// How the C API, the Python package and the back end for Triton share a host's memory. Not part of
// the supported API.
#pragma once

#include "nestrnn/core/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace nestrnn::detail {

/// Borrows the memory. With `takes_ownership`, on success the tensor will call the deleter.
Tensor from_dlpack(DLManagedTensor* managed, bool takes_ownership);
Tensor from_dlpack(DLManagedTensorVersioned* managed, bool takes_ownership);

/// Shares the memory until the deleter is called, as `free_dlpack` does.
DLManagedTensor* to_dlpack(const Tensor& tensor);
DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& tensor, bool is_read_only);
void free_dlpack(DLManagedTensor* managed) noexcept;
void free_dlpack(DLManagedTensorVersioned* managed) noexcept;

/// Whether the memory is borrowed and not const, or has no other handle.
bool may_write(const Tensor& tensor);

/// Copies into a host's memory on any device, and waits.
void copy_to_borrowed(const Tensor& from, const Tensor& to);

}  // namespace nestrnn::detail
