// A model's local functions, which no later pass sees.
#pragma once

#include <functional>

#include "io/src/elements.h"
#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

struct FunctionProto {
  GraphProto body;  // whose ports have only names
  decltype(NodeProto::attributes) defaults;
  int64_t opset = 0;  // of the standard operators, or 0 if it imports none
};

/// The function that a node of this `op` calls, or null.
using FindFunction = std::function<const FunctionProto*(const std::string& op)>;

/// Replaces each call with its function's body, in subgraphs too. Everything added counts against
/// `budget`. A node is named by the calls that lead to it: "block/linear/MatMul".
void inline_functions(ModelProto& model, const FindFunction& find, ReadBudget& budget,
                      const Limits& limits);

}  // namespace nestrnn::internal::onnx
