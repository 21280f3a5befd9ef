// The parts of widen_dtypes.
#pragma once

#include <array>
#include <span>
#include <unordered_map>

#include "io/src/onnx/dtypes/element_types.h"
#include "io/src/onnx/node_writer.h"

namespace nestrnn::internal::onnx {

/// What is known of the values of a graph, and of the graphs around it.
template <class Fact>
struct Scoped {
  const Scoped* outer = nullptr;
  std::unordered_map<std::string, Fact> facts{};

  /// Returns a default Fact for an undefined value.
  Fact at(std::string_view name) const {
    const std::string key(name);
    for (const Scoped* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->facts.find(key); found != scope->facts.end())
        return found->second;
    }
    return {};
  }
};

/// Where a value comes from: at most one is set.
struct Origin {
  const NodeProto* node = nullptr;
  Tensor constant{};
};

/// A graph that expand_quantized is rewriting.
struct Expansion {
  NodeWriter out;
  Scoped<Origin> origins;
  int64_t opset;
  std::map<std::vector<std::string>, std::string> dequantized{};  // by data, zero point and scale
};

/// Rewrites quantised convolutions, LSTMs and elementwise operators as the float ones, between
/// DequantizeLinear and QuantizeLinear. The result is a valid graph of the same types.
void expand_quantized(ModelProto& model, FreshNames& names);

/// Whether expand_quantized leaves no node of this operator.
bool is_expanded(std::string_view op);

/// If the node completes a MatMul or Conv whose input is quantised at run time, this writes that
/// operator on the original float input, and returns true.
bool rewrite_dynamic_quantization(const NodeProto& node, Expansion& graph);

/// The exact sums of a Conv of (x - x_zero_point) and (w - w_zero_point). They are float32 if
/// `as_float`, and else int32.
std::string write_integer_convolution(const std::array<std::string_view, 4>& x_zero_w_zero,
                                      Attributes attributes, bool as_float, Expansion& graph);

/// The declared type of one output of a node that has no subgraph. `inputs` are the input types,
/// with 0 for an omitted input. It ignores a `value` attribute, which the caller handles.
int64_t output_type(const NodeProto& node, std::span<const int64_t> inputs, size_t output);

/// Whether the node can take integers that are held as float32: it only moves, compares or selects
/// elements, or it expects that form.
bool takes_held_integers(const NodeProto& node);

}  // namespace nestrnn::internal::onnx
