#pragma once

#include <any>
#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "nestrnn/core/tensor.h"

namespace nestrnn::internal::onnx {

/// Stores and packs a weight once for all the nodes that use it, such as the steps of an unrolled
/// network.
class SharedWeights {
 public:
  /// Returns the first constant seen with these elements. Exporters recompute a weight for each
  /// use.
  Tensor intern(const Tensor& constant);

  /// Returns `pack()`, cached by the interned weights and the settings.
  template <class Pack>
  auto packed(const std::vector<Tensor>& weights, std::string settings, const Pack& pack) {
    std::any& entry = packed_[{identities_of(weights), std::move(settings)}];
    if (!entry.has_value()) entry = pack();
    return std::any_cast<decltype(pack())>(entry);
  }

 private:
  std::vector<const void*> identities_of(const std::vector<Tensor>& weights);

  std::map<std::string, Tensor> by_digest_;
  std::set<const void*> interned_;
  std::map<std::pair<std::vector<const void*>, std::string>, std::any> packed_;
};

}  // namespace nestrnn::internal::onnx
