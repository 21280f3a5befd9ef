#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// XXH3's 128 bits over a list of texts and tensors. It catches accidents, and not forgery. Saved
/// streams hold digests, so what goes into one must never change.
class Digest {
 public:
  Digest();

  /// Its length in decimal, a colon, and its bytes.
  Digest& add(std::string_view text);

  /// As two texts: "float32[4,64]", and its elements. None is the text "None".
  Digest& add(const Tensor& tensor);

  /// 32 hexadecimal digits.
  std::string text() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace nestrnn::internal
