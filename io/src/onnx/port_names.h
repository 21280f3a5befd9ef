#pragma once

#include <string>
#include <string_view>

namespace nestrnn::internal::onnx {

/// What the name of an input or output hints at.
struct PortName {
  explicit PortName(std::string_view name);

  /// The name without words such as in, out, new and prev: "cache3" for cache_in_3 and newCache3.
  /// It is empty if only digits are left, since input_3 says nothing about output_3.
  std::string stem;
  /// The stem without leading zeros in numbers, so that h0 matches hn, and h01 matches hn1.
  std::string loose_stem;
  bool suggests_state = false;
  bool suggests_signal = false;  // never true together with suggests_state
};

}  // namespace nestrnn::internal::onnx
