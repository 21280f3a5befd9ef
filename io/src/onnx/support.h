// Which opsets and operators are supported. docs/operators.md is generated from this.
#pragma once

#include <span>
#include <string_view>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

inline constexpr int64_t kFirstOpset = 7;
inline constexpr int64_t kLastOpset = 29;

/// Operators that nestrnn leaves out on purpose.
struct LeftOut {
  std::string_view reason;
  std::string_view names;  // space-separated; a name that ends in a dot is a whole domain
};

std::span<const LeftOut> left_out_operators();

/// Logs where the graph may give other results than in ONNX Runtime.
void warn_of_differences(const GraphProto& graph);

}  // namespace nestrnn::internal::onnx
