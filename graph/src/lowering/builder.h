// Writes a schedule. This is where the stream axis is added: every buffer has it innermost, and no
// view can slice, sum or index it, so streams cannot mix.
#pragma once

#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "graph/src/lowering/memory_plan.h"
#include "graph/src/lowering/view.h"
#include "graph/src/program.h"

namespace nestrnn::internal::graph {

/// Constants in the layouts that kernels read, which the schedules of one plan share. The key is
/// the original's address, shape and strides.
using ConstantCopies = std::map<std::vector<int64_t>, Tensor>;

class Builder {
 public:
  using Run = std::function<void(const Context&)>;

  Builder(int64_t lanes, ConstantCopies& constants);

  int64_t lanes() const { return schedule_.lanes; }
  ConstantCopies& constants() const { return constants_; }

  /// Sets the model's nodes to which the next kernels are attributed.
  void set_nodes(const std::vector<std::string_view>& nodes) { nodes_ = nodes; }

  /// A new buffer, with padding: kSlackFloats past its end may be read and written.
  View allocate(DType dtype, const Shape& shape, const Axes& order);
  View allocate(DType dtype, const Shape& shape);
  /// A buffer whose size is given in bytes, and is not multiplied by the lanes.
  View allocate_scratch(int64_t bytes);

  /// `address`, `stream_tensor` and `tile_tensor` keep the view's buffer alive until the next
  /// kernel has run.
  Address address(const View& view);
  /// The view as a tensor of one stream's values.
  TensorRef stream_tensor(const View& view);
  /// The view as a tensor with the lanes on an extra last axis, unless there is just one lane.
  TensorRef tile_tensor(const View& view);

  Kernel& emit(std::string name, double cycles, Run run);

  /// `inputs` and `outputs` are row-major buffers.
  Schedule finish(std::span<const View> inputs, std::span<const View> outputs);

 private:
  int32_t add_buffer(int64_t bytes);

  Schedule schedule_;
  ConstantCopies& constants_;
  std::vector<BufferUse> buffers_;
  std::vector<std::string_view> nodes_;
};

}  // namespace nestrnn::internal::graph
