#include <array>

#include "io/src/onnx/node.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

void accept_float8_settings(Node& node) {
  node.accept("saturate");
  node.accept("round_mode");
}

NodeFunction cast_node(Node& node) {
  accept_float8_settings(node);
  const DType dtype =
      with_context("not supported", [&] { return dtype_from(node.required<int64_t>("to")); });
  return [=](Call& in) { return cast(in[0], dtype); };
}

NodeFunction cast_like(Node& node) {
  accept_float8_settings(node);
  return [](Call& in) { return cast(in[0], in[1].dtype()); };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Cast", cast_node},
    {.name = "CastLike", .make = cast_like, .inputs = 2, .data_inputs = 1},
});

}  // namespace

std::span<const Operator> cast_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
