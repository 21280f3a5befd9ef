// A recorded function of one stream: a list of primitives over values of known dtype and shape.
#pragma once

#include <array>
#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "core/internal/fused_map.h"
#include "graph/internal/recording.h"

namespace nestrnn::internal::graph {

/// An index into `Program::values`.
using ValueId = int32_t;
/// For an input that is left out.
inline constexpr ValueId kNoValue = -1;

/// A value with no elements is always a constant.
struct Value {
  DType dtype = DType::float32;
  Shape shape{};
  Tensor constant{};  // defined only if the value is the same for all streams

  int64_t size() const { return shape.elements(); }
  TensorSpec spec() const { return TensorSpec(shape, dtype); }
};

struct Program;

/// An if-else. Its inputs are the condition, and then the inputs of the sides' programs.
struct Branch {
  struct Side {
    std::shared_ptr<Program> program;
    std::exception_ptr error;  // set instead of `program`, for a side that always fails
  };
  std::array<Side, 2> sides;  // for false, and for true
};

struct Region {
  Function function;
  std::string reason;
};

/// Elementwise ops on float32 and bool, fused. Its inputs broadcast.
struct Map {
  std::vector<MapStep> steps;
};

/// Any chain of ops that only move elements, collapsed.
struct Assemble {
  struct Source {
    int32_t input;
    int32_t index;  // in row-major order
  };
  std::vector<Source> sources;  // for each element of the result
};

template <class Variant, class... More>
struct Extended;
template <class... Kinds, class... More>
struct Extended<std::variant<std::monostate, Kinds...>, More...> {
  using Type = std::variant<Kinds..., More...>;
};

/// The primitives of core ops, those of recording.h, and those that passes make.
using Operation = Extended<Primitive, Recurrent, Branch, Region, Map, Assemble>::Type;

struct Instruction {
  Operation operation;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  std::vector<std::string_view> nodes{};  // the model's nodes that it computes

  template <class Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&operation);
  }
  template <class... Kinds>
  bool is() const {
    return (std::holds_alternative<Kinds>(operation) || ...);
  }

  /// Keeps only the first few nodes, so that merging instructions takes linear time.
  void add_nodes(const std::vector<std::string_view>& more);
};

struct Program {
  std::vector<Value> values;
  std::vector<Instruction> instructions;  // in topological order
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Device device{};           // of its packed weights; its constants are always on the CPU
  int64_t packed_bytes = 0;  // of the weights packed for this program alone

  ValueId add_value(DType dtype, const Shape& shape);
  bool is_constant(ValueId value) const { return values[value].constant.defined(); }

  /// For each value, the index of the instruction that makes it, or -1.
  std::vector<int32_t> producers() const;
  /// For each value, how often instructions and the outputs read it.
  std::vector<int32_t> use_counts() const;
};

/// Records `function`. An input with no rank is None. Throws Unrecordable, naming the node, or the
/// Error that the function would throw for any values.
Program record(const Function& function, std::span<const TensorSpec> inputs, Device device = {});

}  // namespace nestrnn::internal::graph
