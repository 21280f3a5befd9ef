// A step of a plan as one CUDA graph: load the tiles, run the plan's kernels, store the tiles.
#include "cuda/src/kernels/tiles.h"

#include <algorithm>
#include <cstring>

#include "core/internal/log.h"
#include "core/internal/tensor_access.h"
#include "cuda/src/cuda_backend.h"

namespace nestrnn::internal::cuda {
namespace {

// Appends the ports of a plan's inputs or outputs, and returns the number of thread blocks needed
// to move them. The last `state` of `tiles` pair up with the last `state` of `others`.
int64_t describe_ports(std::span<const Tensor> tiles, std::span<const Tensor> others, size_t state,
                       std::vector<TilePort>& ports) {
  int64_t blocks = 0;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const Tensor& tile = tiles[i];
    const size_t from_end = tiles.size() - i;
    const int64_t size = tile.size() / tile.shape(-1);
    ports.push_back({raw(tile), from_end <= state ? raw(others[others.size() - from_end]) : nullptr,
                     size, blocks, static_cast<int32_t>(size_of(tile.dtype()))});
    blocks += ceil_div(size, kSquare) * ceil_div(tile.shape(-1), kSquare);
  }
  return blocks;
}

class CudaTileGraph final : public TileGraph {
 public:
  CudaTileGraph(const CudaBackend& backend, std::span<const Tensor> inputs, size_t state,
                const Accelerator::TileFunction& function)
      : backend_(backend), inputs_(inputs.begin(), inputs.end()), lanes_(inputs[0].shape(-1)) {
    const StreamLock stream = backend.stream();
    recording_.status = make_status_word();
    recording_.workspace = backend.allocate(Recording::kWorkspaceBytes);
    stream->record(recording_, [&] { outputs_ = function(); });

    std::vector<TilePort> ports;
    const int64_t input_blocks = describe_ports(inputs_, outputs_, state, ports);
    const int64_t output_blocks = describe_ports(outputs_, inputs_, state, ports);
    ports_ = backend.allocate(std::span(ports).size_bytes());
    backend.upload(ports.data(), ports_.get(), std::span(ports).size_bytes());
    call_ = backend.allocate(sizeof(CallHeader) + ports.size() * sizeof(PortMemory) +
                             lanes_ * sizeof(StreamSteps));

    auto body = std::exchange(recording_.launches, {});
    stream->record(recording_, [&] {
      move_ports(*stream, load_kernel(), 0, inputs_.size(), input_blocks);
      std::ranges::move(body, std::back_inserter(recording_.launches));
      move_ports(*stream, store_kernel(), inputs_.size(), outputs_.size(), output_blocks);
      stream->launch(next_step_kernel(), {1, dim3(1)}, {header()});
    });
  }

  ~CudaTileGraph() override {
    try {
      while_destroyed_.emplace(backend_.device());
    } catch (const std::exception& error) {
      write_log(LogLevel::debug, error.what());  // as happens while the process ends
    }
  }

  bool run(const TileCall& call) override {
    const CallHeader start{0, std::ssize(call.streams), call.reverse ? 1 : 0};
    description_.clear();
    for (const auto part : {std::as_bytes(std::span(&start, 1)), std::as_bytes(call.inputs),
                            std::as_bytes(call.outputs), std::as_bytes(call.streams)})
      description_.insert(description_.end(), part.begin(), part.end());

    const StreamLock stream = backend_.stream();
    const auto launch_all = [&] {
      for (const auto& launch : recording_.launches) launch(*stream);
    };
    if (graph_ == nullptr) graph_ = stream->capture(launch_all);
    stream->upload(description_.data(), call_.get(), description_.size());
    for (int64_t step = 0; step < call.steps; ++step)
      graph_ != nullptr ? stream->launch(graph_) : launch_all();
    run_meanwhile();
    stream->wait();
    return std::exchange(*recording_.status, 0) == 0;
  }

 private:
  CallHeader* header() const { return static_cast<CallHeader*>(call_.get()); }

  void move_ports(Stream& stream, Kernel<PortArgs> kernel, size_t first, size_t count,
                  int64_t blocks) const {
    if (blocks == 0) return;
    const auto* memory = reinterpret_cast<const PortMemory*>(header() + 1);
    stream.launch(
        kernel, {blocks, dim3(kSquare, kThreads / kSquare), kSquareSharedBytes},
        {static_cast<const TilePort*>(ports_.get()) + first, memory + first,
         static_cast<int32_t>(count), lanes_, header(),
         reinterpret_cast<const StreamSteps*>(memory + inputs_.size() + outputs_.size())});
  }

  std::optional<DeviceGuard> while_destroyed_;  // first, so that it outlasts the handles below
  const CudaBackend& backend_;
  Recording recording_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
  int64_t lanes_;
  std::shared_ptr<void> ports_;
  std::shared_ptr<void> call_;
  std::vector<std::byte> description_;  // of a call, on the host
  Stream::Graph graph_;                 // null until a capture has succeeded
};

}  // namespace

std::unique_ptr<TileGraph> CudaBackend::record_tile(std::span<const Tensor> inputs, size_t state,
                                                    const TileFunction& function) const {
  const DeviceGuard current(device_);  // also for the clean-up, if recording fails
  return std::make_unique<CudaTileGraph>(*this, inputs, state, function);
}

void CudaBackend::assemble(const Tensor& sources, std::span<const Tensor> inputs,
                           const Tensor& out) const {
  AssembleArgs args{};
  args.sources = raw<int32_t>(sources);
  args.lanes = out.shape(-1);
  args.size = out.size() / args.lanes;
  args.element_bytes = static_cast<int32_t>(size_of(out.dtype()));
  args.out = raw(out);
  for (const Tensor& input : inputs) {
    args.has_lanes[args.input_count] = input.shape(-1) > 1;
    args.inputs[args.input_count++] = raw(input);
    if (args.input_count < kMaxAssembleInputs && &input != &inputs.back()) continue;
    stream()->launch(assemble_kernel(), shape_for(out.size()), args);
    args.first_input += std::exchange(args.input_count, 0);
  }
}

}  // namespace nestrnn::internal::cuda
