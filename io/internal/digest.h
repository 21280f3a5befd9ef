#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// A 128-bit XXH3 hash of a list of strings and tensors. It detects accidents, not forgery. Saved
/// streams hold digests, so the bytes that are hashed must never change.
class Digest {
 public:
  Digest();

  /// Hashes the text's length in decimal, a colon, and the text.
  Digest& add(std::string_view text);

  /// Hashes two strings: the spec, such as "float32[4,64]", and the elements' bytes. An undefined
  /// tensor is the string "None".
  Digest& add(const Tensor& tensor);

  /// 32 hexadecimal digits.
  std::string text() const;

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace nestrnn::internal
