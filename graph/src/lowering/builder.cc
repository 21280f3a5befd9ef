#include "graph/src/lowering/builder.h"

#include "core/internal/lanes.h"
#include "core/internal/tensor_access.h"

namespace nestrnn::internal::graph {
namespace {

constexpr int64_t kCacheLine = 64;
constexpr double kKernelOverheadCycles = 40;

void check_size(int64_t bytes) {
  if (bytes > kMaxArenaBytes) throw Unrecordable("its values take too much memory");
}

}  // namespace

Builder::Builder(int64_t lanes, ConstantCopies& constants)
    : schedule_{lanes}, constants_(constants) {}

int32_t Builder::add_buffer(int64_t bytes) {
  check_size(bytes);
  buffers_.push_back({round_up(bytes + kSlackFloats * 4, kCacheLine)});
  return static_cast<int32_t>(buffers_.size() - 1);
}

View Builder::allocate(DType dtype, const Shape& shape, const Axes& order) {
  View view = dense_layout(dtype, shape, order);
  view.buffer = add_buffer(std::min(view.size(), kMaxArenaBytes) * size_of(dtype) * lanes());
  return view;
}

View Builder::allocate(DType dtype, const Shape& shape) {
  return allocate(dtype, shape, row_major_order(shape.rank()));
}

View Builder::allocate_scratch(int64_t bytes) { return {.buffer = add_buffer(bytes)}; }

Address Builder::address(const View& view) {
  const int64_t offset = view.offset * size_of(view.dtype);
  if (view.is_constant()) {
    schedule_.constants.push_back(view.constant);
    return {.offset = offset, .constant = raw(view.constant)};
  }
  buffers_[view.buffer].use_at(std::ssize(schedule_.kernels));
  return {view.buffer, offset * lanes()};
}

TensorRef Builder::stream_tensor(const View& view) {
  TensorRef tensor{address(view), view.dtype, view.shape, view.strides, view.is_constant() ? 0 : 1};
  for (int64_t& stride : tensor.strides) stride *= view.is_constant() ? 1 : lanes();
  return tensor;
}

TensorRef Builder::tile_tensor(const View& view) {
  TensorRef tensor = stream_tensor(view);
  if (lanes() == 1) return tensor;
  if (view.rank() == kMaxRank) throw Unrecordable("a value has no room for one more axis");
  tensor.shape.push_back(lanes());
  tensor.strides.push_back(tensor.lane_stride);
  return tensor;
}

Kernel& Builder::emit(std::string name, double cycles, Run run) {
  schedule_.cycles += kKernelOverheadCycles + cycles;
  schedule_.kernels.push_back({std::move(run), std::move(name), nodes_});
  return schedule_.kernels.back();
}

Schedule Builder::finish(std::span<const View> inputs, std::span<const View> outputs) {
  for (const View& view : inputs) {
    buffers_[view.buffer].use_at(0);
    schedule_.inputs.push_back({view.buffer});
  }
  for (const View& view : outputs) schedule_.outputs.push_back(address(view));
  schedule_.arena_bytes = plan_memory(buffers_, schedule_.offsets);
  check_size(schedule_.arena_bytes);
  return std::move(schedule_);
}

}  // namespace nestrnn::internal::graph
