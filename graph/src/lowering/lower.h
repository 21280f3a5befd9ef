// From instructions to kernels. Each `lower` is the batching rule of a primitive: it picks layouts,
// and emits the kernels that compute the results for a whole tile.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/internal/walk.h"
#include "graph/src/lowering/builder.h"

namespace nestrnn::internal::graph {

Schedule lower_program(const Program& program, int64_t lanes, ConstantCopies& constants);

/// The arguments of a lowering rule: one instruction's inputs and result specs.
struct Site {
  Builder& builder;
  std::span<const View> inputs;
  std::span<const TensorSpec> results;
  /// Whether the first input is a Scatter's result that nothing else reads.
  bool owns_first_input;

  const View& operator[](size_t i) const { return inputs[i]; }
  /// False for an optional input that is left out.
  bool has(size_t i) const { return !inputs[i].is_constant() || inputs[i].constant.defined(); }
  const Shape& shape() const { return results[0].shape(); }
  DType dtype() const { return results[0].dtype(); }
};

using Views = std::vector<View>;

// elementwise.cc
View lower(const Map& map, const Site& site);
View lower(const primitive::Unary& op, const Site& site);
View lower(const primitive::Binary& op, const Site& site);
View lower(const primitive::Select& op, const Site& site);
View lower(const primitive::Cast& op, const Site& site);
/// A copy in a fresh buffer, with its axes nested in this order.
View copy(Builder& builder, const View& x, const Axes& order);
/// `in_buffer` and `row_major` copy only if they have to, and never return a constant.
View in_buffer(Builder& builder, const View& x);
View row_major(Builder& builder, const View& x);

/// A kernel that copies between two views of one shape, which is not empty, and converts the dtype.
class StridedCopy {
 public:
  StridedCopy(Builder& builder, const View& from, const View& to);
  void operator()(const Context& context) const;

 private:
  Walk<2> walk_;
  Address from_, to_;
  DType from_type_, to_type_;
};

// movement.cc
View lower(const primitive::Reshape& op, const Site& site);
View lower(const primitive::Broadcast& op, const Site& site);
View lower(const primitive::Transpose& op, const Site& site);
View lower(const primitive::Slice& op, const Site& site);
View lower(const primitive::Concat& op, const Site& site);
View lower(const primitive::Scatter& op, const Site& site);
View reshape(Builder& builder, const View& x, const Shape& shape);
/// Convert between a tile and scratch memory [lanes, ...], in which each stream is contiguous.
View to_rows(Builder& builder, const View& x);
View from_rows(Builder& builder, const View& rows, const Shape& shape);

// gather.cc
View lower(const primitive::Gather& op, const Site& site);

// assemble.cc
View lower(const Assemble& assemble, const Site& site);

// reductions.cc
View lower(const primitive::Reduce& op, const Site& site);
View lower(const primitive::CumSum& op, const Site& site);
View lower(const primitive::TopK& op, const Site& site);
View lower(const primitive::MaxPool& op, const Site& site);

// dft.cc
View lower(const primitive::Dft& op, const Site& site);

// matmul_conv.cc
View lower(const primitive::MatMul& op, const Site& site);
View lower(const primitive::Linear& op, const Site& site);
View lower(const primitive::Convolution& op, const Site& site);

// recurrent.cc
Views lower(const Recurrent& layer, const Site& site);

// control_flow.cc
Views lower(const Branch& branch, const Site& site);
Views lower(const Region& region, const Site& site);
/// Runs an op with one result, one stream at a time. `cycles` is the estimate for one stream.
View lower_per_stream(const Site& site, std::string_view name, std::string reason, double cycles,
                      std::function<Tensor(Inputs)> op);

/// A label such as "name float32[4,64]".
std::string kernel_name(std::string_view name, const View& result);

}  // namespace nestrnn::internal::graph
