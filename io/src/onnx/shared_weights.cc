#include "io/src/onnx/shared_weights.h"

#include <cstring>

#include "core/internal/tensor_access.h"
#include "io/internal/digest.h"

namespace nestrnn::internal::onnx {

Tensor SharedWeights::intern(const Tensor& constant) {
  if (interned_.contains(TensorAccess::pointer(constant))) return constant;
  std::string key = Digest().add(constant).text();
  // Compare the bytes too, since a file could be crafted so that digests collide.
  for (;; key += '+') {
    const auto [entry, is_new] = by_digest_.try_emplace(key, constant);
    if (is_new) interned_.insert(TensorAccess::pointer(constant));
    const Tensor& first = entry->second;
    if (is_new || (first.dtype() == constant.dtype() && first.shape() == constant.shape() &&
                   std::memcmp(raw(first), raw(constant), byte_size(first)) == 0))
      return first;
  }
}

std::vector<const void*> SharedWeights::identities_of(const std::vector<Tensor>& weights) {
  std::vector<const void*> identities;
  identities.reserve(weights.size());
  for (const Tensor& weight : weights)
    identities.push_back(weight.defined() ? TensorAccess::pointer(intern(weight)) : nullptr);
  return identities;
}

}  // namespace nestrnn::internal::onnx
