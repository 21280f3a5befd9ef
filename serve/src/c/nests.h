// Converts between nests and C's arrays of handles. After warm-up, none of this allocates.
#pragma once

#include <memory>

#include "serve/src/c/boundary.h"

namespace nestrnn::internal::c {

/// A null handle becomes None.
Nest<Tensor> nest_from(std::string_view name, const Structure& structure,
                       nestrnn_tensor* const* handles, size_t count);

Nest<Tensor> inputs_from(const Model& model, nestrnn_tensor* const* handles, size_t count);

inline Tensor optional_tensor(const nestrnn_tensor* handle) {
  return handle != nullptr ? handle->value : Tensor();
}

/// Moves tensors out of the caller's output slots into a nest, so that they have no other handle
/// and a run can reuse them. The destructor moves the nest's leaves back. Null slots get new
/// handles only on `commit`.
class OutputSlots {
 public:
  OutputSlots(std::string_view name, const Structure& structure, nestrnn_tensor** handles,
              size_t count, Nest<Tensor>& nest);
  OutputSlots(const OutputSlots&) = delete;
  OutputSlots& operator=(const OutputSlots&) = delete;
  ~OutputSlots();

  void commit() noexcept;

 private:
  std::span<nestrnn_tensor*> handles_;
  Nest<Tensor>& nest_;
  // Allocated up front, so that `commit` can't fail.
  detail::SmallVector<std::unique_ptr<nestrnn_tensor>> new_handles_;
};

}  // namespace nestrnn::internal::c
