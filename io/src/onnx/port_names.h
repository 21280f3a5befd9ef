#pragma once

#include <string>
#include <string_view>

namespace nestrnn::internal::onnx {

/// What the name of an input or output hints at.
struct PortName {
  explicit PortName(std::string_view name);

  /// Without the marks of before and after: "cache3" for cache_in_3 and newCache3. It is empty if
  /// no word is left, since input_3 says nothing of output_3.
  std::string stem;
  /// Also without the zeros that start a number, so that h0 goes with hn, and h01 with hn1.
  std::string loose_stem;
  bool says_state = false;
  bool says_signal = false;  // never along with the one above
};

}  // namespace nestrnn::internal::onnx
