#include "graph/internal/device_plan.h"

#include <algorithm>
#include <bit>

#include "core/internal/backend.h"
#include "core/internal/budgets.h"
#include "core/internal/check.h"
#include "graph/src/device/tile_program.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::graph {
namespace {

constexpr int64_t kMaxDeviceLanes = 8192;
// The limit on a tile's values, since the kernels index a value's elements in 32 bits.
constexpr int64_t kMaxDeviceTileBytes = (int64_t{1} << 31) - 1;
constexpr size_t kMaxIdleGraphs = 8;

// 1, 4, 16, 64, 256, and then each power of two. A small batch is bound by its launches, so spare
// lanes cost it little.
int64_t lanes_for(int64_t streams) {
  const uint64_t lanes = std::bit_ceil(static_cast<uint64_t>(streams));
  return static_cast<int64_t>(lanes < 256 && std::countr_zero(lanes) % 2 == 1 ? 2 * lanes : lanes);
}

PortMemory memory_of_sequence(const Tensor& x, bool time_major) {
  const int64_t row = byte_size(x) / (x.shape(0) * x.shape(1));
  return time_major ? PortMemory{raw(x), row * x.shape(1), row}
                    : PortMemory{raw(x), row, row * x.shape(1)};
}

std::vector<PortMemory> memory_of(Inputs sequences, Inputs state, bool time_major) {
  std::vector<PortMemory> memory;
  memory.reserve(sequences.size() + state.size());
  for (const Tensor& x : sequences) memory.push_back(memory_of_sequence(x, time_major));
  for (const Tensor& x : state) memory.push_back({raw(x), 0, byte_size(x) / x.shape(0)});
  return memory;
}

}  // namespace

DevicePlan::DevicePlan(Program program, size_t state)
    : program_(std::make_unique<TileProgram>(std::move(program))), state_(state) {
  const int64_t bytes = std::max<int64_t>(program_->peak_bytes(), 1);
  if (bytes > kMaxDeviceTileBytes) throw Unrecordable("its values take too much memory");
  max_lanes_ = kMaxDeviceLanes;
  while (max_lanes_ * bytes > kMaxDeviceTileBytes || lanes_for(max_lanes_) != max_lanes_)
    max_lanes_ /= 2;
  synchronize(program_->device());  // since any queue may read the constants next
}

DevicePlan::~DevicePlan() = default;

DevicePlan::Graph DevicePlan::record(int64_t lanes) const {
  const Device device = program_->device();
  const Tensor iota = arange(lanes * program_->max_rows(), DType::int64, device);
  const std::vector<Tensor> inputs = program_->allocate_inputs(lanes);
  const auto function = [&] {
    std::vector<Tensor> outputs = program_->run(inputs, lanes, iota);
    for (Tensor& tile : outputs) {
      // The next step copies its state from the outputs to the inputs, so they must not overlap.
      const auto is_input = [&](const Tensor& input) { return overlap(input, tile); };
      tile = broadcast_to(tile, tile.shape().without_axis(-1).with_axis(-1, lanes));
      tile = std::ranges::any_of(inputs, is_input) ? tile.clone() : tile.contiguous();
    }
    return outputs;
  };
  return {lanes, cuda_backend(device.index()).record_tile(inputs, state_, function), iota};
}

bool DevicePlan::run_tile(const TileCall& call) const {
  const int64_t lanes = lanes_for(std::ssize(call.streams));
  std::list<Graph> own;
  std::unique_lock lock(mutex_);
  if (const auto found = std::ranges::find(idle_, lanes, &Graph::lanes); found != idle_.end())
    own.splice(own.end(), idle_, found);
  lock.unlock();
  try {
    if (own.empty()) own.push_back(record(lanes));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    lock.lock();
    own.swap(idle_);
    lock.unlock();
    own.clear();
    own.push_back(record(lanes));
  }
  const bool succeeded = own.front().graph->run(call);
  lock.lock();
  idle_.splice(idle_.begin(), own);
  if (idle_.size() > kMaxIdleGraphs) own.splice(own.end(), idle_, std::prev(idle_.end()));
  lock.unlock();
  return succeeded;
}

bool DevicePlan::run(const Sequences& inputs, const StateRows& before, Inputs outputs,
                     const StateRows& after) const {
  const int64_t batch = inputs.leaves[0].shape(inputs.time_major ? 1 : 0);
  const RowLength longest = inputs.lengths.empty()
                                ? RowLength{0, inputs.leaves[0].shape(inputs.time_major ? 0 : 1)}
                                : inputs.lengths[0];
  if (batch == 0 || longest.length == 0) return false;
  std::vector<StreamSteps> streams(batch);
  for (int64_t i = 0; i < batch; ++i) {
    const auto [row, length] =
        inputs.lengths.empty() ? RowLength{i, longest.length} : inputs.lengths[i];
    streams[i] = {row, length > 0 ? row : longest.row, length,
                  before.rows.empty() ? row : before.rows[row],
                  after.rows.empty() ? row : after.rows[row]};
  }
  const std::vector<PortMemory> from = memory_of(inputs.leaves, before.leaves, inputs.time_major);
  const std::vector<PortMemory> to = memory_of(outputs, after.leaves, inputs.time_major);
  for (int64_t first = 0; first < batch; first += max_lanes_) {
    Deadline::check();
    const auto some = std::span(streams).subspan(first, std::min(max_lanes_, batch - first));
    if (!run_tile({from, to, some, longest.length, inputs.reverse})) return false;
  }
  return true;
}

bool DevicePlan::call(Inputs inputs, std::span<Tensor> outputs) const {
  std::vector<Tensor> dense;
  std::vector<PortMemory> from;
  std::vector<PortMemory> to;
  for (const Tensor& x : inputs)
    from.push_back({raw_or_null(dense.emplace_back(x.defined() ? x.contiguous() : x))});
  for (size_t i = 0; i < outputs.size(); ++i) {
    const TensorSpec spec = program_->output_spec(i);
    outputs[i] = Tensor::empty(spec.shape(), spec.dtype(), program_->device());
    to.push_back({raw(outputs[i])});
  }
  const StreamSteps stream{0, 0, 1, 0, 0};
  return run_tile({from, to, {&stream, 1}, 1, false});
}

std::string DevicePlan::describe() const {
  return fmt::format(
      "one CUDA graph of {} ops, for up to {} streams at once, in {} bytes a stream\n",
      program_->instruction_count(), max_lanes_, program_->peak_bytes());
}

}  // namespace nestrnn::internal::graph
