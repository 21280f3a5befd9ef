#pragma once

#include <optional>
#include <vector>

#include "graph/src/schedule.h"
#include "nestrnn/core/spec.h"

namespace nestrnn::internal::graph {

/// Where a value's elements lie. It has one stream's shape, and its offset and strides count
/// elements. In a buffer each element has a lane for each stream; in a constant it has just one.
struct View {
  DType dtype = DType::float32;
  Shape shape{};
  Strides strides{};
  int32_t buffer = -1;
  int64_t offset = 0;
  Tensor constant{};  // which holds the memory, if there is no buffer

  static View of(const Tensor& constant);

  bool is_constant() const { return buffer < 0; }
  int rank() const { return shape.rank(); }
  int64_t size() const { return shape.elements(); }
  TensorSpec spec() const { return TensorSpec(shape, dtype); }

  View transposed(const Axes& order) const;
  View sliced(int axis, int64_t begin, int64_t count, int64_t step = 1) const;
  View broadcast(const Shape& to) const;
  /// Empty if the reshape needs a copy.
  std::optional<View> reshaped(const Shape& to) const;

  /// The axes from the outermost in memory to the innermost.
  Axes memory_order() const;
  /// Whether the elements have no gaps, with the axes nested in this order.
  bool is_dense(const Axes& order) const;
  bool is_row_major() const;

  /// For each index into the first `axes` axes, in row-major order: its offset from the first.
  std::vector<int64_t> offset_table(int axes) const;
};

/// 0, 1, ..., rank - 1.
Axes row_major_order(int rank);

/// A view with no memory yet, whose axes are nested in `order`.
View dense_layout(DType dtype, const Shape& shape, const Axes& order);

/// A view as a tensor, for the back end's own kernels.
struct TensorRef {
  Address address;
  DType dtype;
  Shape shape;
  Strides strides;  // in values
  int64_t lane_stride;

  /// The tensor. For a reference from `stream_tensor`, `lane` selects the stream.
  Tensor operator()(const Context& context, int64_t lane = 0) const;

  /// A tensor for its shape and strides only: its elements must not be read.
  Tensor layout() const;
};

}  // namespace nestrnn::internal::graph
