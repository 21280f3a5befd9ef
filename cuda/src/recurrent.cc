// A fused layer: one GEMM for the inputs of all the steps, and then the persistent kernel if the
// recurrent weights fit in one block, the cooperative kernel if they fit in all blocks together, or
// else a GEMM and a gate kernel for each step.
#include "cuda/src/kernels/recurrent.h"

#include <algorithm>
#include <atomic>

#include "core/internal/tensor_access.h"
#include "cuda/src/cuda_backend.h"
#include "cuda/src/kernels/elementwise.h"
#include "cuda/src/weights.h"

namespace nestrnn::internal::cuda {
namespace {

constexpr int64_t kStepsPerGraph = 8;

Tensor contiguous_or_none(const Tensor& x) { return x.defined() ? x.contiguous() : x; }

// A bump allocator of aligned scratch memory. Given a null pointer, it only measures.
class ScratchAllocator {
 public:
  explicit ScratchAllocator(float* scratch) : scratch_(scratch) {}

  template <class T = float>
  T* allocate(int64_t count) {
    const int64_t at =
        std::exchange(used_, used_ + round_up(count * sizeof(T), 64) / int64_t{sizeof(float)});
    return scratch_ != nullptr ? reinterpret_cast<T*>(scratch_ + at) : nullptr;
  }
  int64_t used() const { return used_; }

 private:
  float* scratch_;
  int64_t used_ = 0;
};

struct Scratch {
  // These two come first, so that their addresses, which a graph holds, depend only on the batch
  // size.
  StepwiseMemory stepwise;
  float* widened;  // the weights as float32, if they are stored as float16
  RowLength* rows;
  float* sums;
  float* inputs;
};

// The three matrices as float32.
struct Weights {
  const float* input;
  const float* recurrent;
  const float* projection;
};

class CudaRecurrent final : public PackedRecurrent {
 public:
  CudaRecurrent(const CudaBackend& backend, const RecurrentLayer& layer)
      : backend_(backend),
        input_weight_(to_storage(layer.input_weight, layer.precision)),
        recurrent_weight_(to_storage(transpose(layer.recurrent_weight), layer.precision)),
        projection_(to_storage(layer.projection, layer.precision)),
        bias_(layer.bias.contiguous()),
        recurrent_bias_(contiguous_or_none(layer.recurrent_bias)),
        peepholes_(contiguous_or_none(layer.peepholes)),
        gates_{layer.kind,
               static_cast<int32_t>(layer.units()),
               static_cast<int32_t>(layer.outputs()),
               static_cast<int32_t>(bias_.size()),
               raw<float>(bias_),
               raw_or_null<float>(recurrent_bias_),
               raw_or_null<float>(peepholes_),
               as_unary(layer.activation),
               as_unary(layer.gate_activation),
               static_cast<float>(layer.cell_clip),
               static_cast<float>(layer.projection_clip)},
        uses_tf32_(layer.precision == Precision::tf32) {
    const DeviceGuard guard(backend.device());
    if (!fits_in_a_block(1)) allow_all_shared_memory(cooperative_kernel(has_float16_weights()));
    for (const int rows : {1, kMaxRowsPerBlock}) {
      if (fits_in_a_block(rows))
        allow_all_shared_memory(
            persistent_kernel(PersistentLayout(gates_, rows).register_weights, rows));
    }
  }

  void unpack(RecurrentLayer& layer) const override {
    layer.input_weight = to_float32(input_weight_);
    layer.recurrent_weight = transpose(to_float32(recurrent_weight_));
    layer.projection = to_float32(projection_);
  }

  int64_t scratch_size(int64_t steps, int64_t batch) const override {
    ScratchAllocator allocator(nullptr);
    allocate_scratch(allocator, steps, batch);
    return allocator.used();
  }

  void run(const RecurrentCall& call) const override {
    ScratchAllocator allocator(call.scratch);
    const Scratch scratch = allocate_scratch(allocator, call.steps, call.batch);
    const StreamLock stream = backend_.stream();
    if (!call.rows.empty()) stream->upload(call.rows.data(), scratch.rows, call.rows.size_bytes());
    const Weights weights = widen(scratch.widened);
    const Sequence sequence{call.steps,
                            call.batch,
                            call.reverse,
                            call.rows.empty() ? call.device_rows : scratch.rows,
                            multiply_inputs(*stream, call, scratch, weights.input),
                            call.y,
                            call.initial_h,
                            call.initial_c,
                            call.final_h,
                            call.final_c};
    // Each block of the persistent kernel reads all the weights, so for a step or two of a large
    // batch a GEMM is faster.
    const bool prefers_gemm =
        call.steps <= 2 && call.batch > kMaxRowsPerBlock * backend_.processors();
    if (!fits_in_a_block(1) || prefers_gemm) {
      return run_stepwise(*stream, sequence, call.rows.empty() ? call.steps : call.rows[0].length,
                          scratch.stepwise, weights);
    }
    // One row per block is fastest, as long as each block gets a multiprocessor.
    const int rows = call.batch > backend_.processors() && fits_in_a_block(kMaxRowsPerBlock)
                         ? kMaxRowsPerBlock
                         : 1;
    const PersistentLayout layout(gates_, rows);
    stream->launch(
        persistent_kernel(layout.register_weights, rows),
        {ceil_div(call.batch, rows), dim3(gates_.sums), layout.total() * int64_t{sizeof(float)}},
        {gates_, sequence, weights.recurrent});
  }

 private:
  int64_t inputs() const { return input_weight_.shape(1); }

  bool has_float16_weights() const { return input_weight_.dtype() == DType::float16; }

  template <class Args>
  void allow_all_shared_memory(Kernel<Args> kernel) const {
    check(cudaFuncSetAttribute(reinterpret_cast<const void*>(kernel),
                               cudaFuncAttributeMaxDynamicSharedMemorySize,
                               backend_.shared_bytes_per_block()),
          "give a kernel more shared memory");
  }

  int64_t weight_count() const {
    return input_weight_.size() + recurrent_weight_.size() +
           (projection_.defined() ? projection_.size() : 0);
  }

  Weights widen(float* memory) const {
    const auto as_floats = [&](const Tensor& weight) -> const float* {
      if (!weight.defined() || !has_float16_weights()) return raw_or_null<float>(weight);
      const Walk<2> walk{1, {weight.size()}, {{1}, {1}}};
      backend_.stream()->launch(
          copy_kernel(DType::float16, DType::float32), shape_for(weight.size()),
          {{weight.size(), walk, {raw(weight), memory}}, memory, DType::float16, DType::float32});
      return std::exchange(memory, memory + weight.size());
    };
    return {as_floats(input_weight_), as_floats(recurrent_weight_), as_floats(projection_)};
  }

  void multiply(Stream& stream, Gemm gemm) const {
    gemm.uses_tf32 = uses_tf32_;
    stream.multiply(gemm);
  }

  bool fits_in_a_block(int rows) const {
    return !projection_.defined() && gates_.sums <= kMaxPersistentThreads &&
           PersistentLayout(gates_, rows).total() * int64_t{sizeof(float)} <=
               backend_.shared_bytes_per_block();
  }

  Scratch allocate_scratch(ScratchAllocator& allocator, int64_t steps, int64_t batch) const {
    const int64_t stride = std::max(gates_.sums, gates_.outputs);
    return {{allocator.allocate<Progress>(1), allocator.allocate(batch * gates_.outputs),
             allocator.allocate(batch * gates_.units), allocator.allocate(batch * stride),
             allocator.allocate(batch * gates_.units), stride},
            allocator.allocate(has_float16_weights() ? weight_count() : 0),
            allocator.allocate<RowLength>(batch),
            allocator.allocate(Shape{steps, batch, gates_.sums}.elements()),
            allocator.allocate(steps * batch * inputs())};
  }

  // The sums come out time-major or batch-major, as the input is. Any other view is copied first.
  SequenceBuffer<const float> multiply_inputs(Stream& stream, const RecurrentCall& call,
                                              const Scratch& scratch, const float* weight) const {
    const int64_t rows = call.steps * call.batch;
    if (rows == 0) return {};
    SequenceBuffer<const float> x = call.x;
    const bool time_major =
        x.row_stride >= inputs() && (call.steps == 1 || x.step_stride == call.batch * x.row_stride);
    const bool batch_major = !time_major && x.step_stride >= inputs() &&
                             (call.batch == 1 || x.row_stride == call.steps * x.step_stride);
    if (!time_major && !batch_major) {
      const Walk<2> walk{3,
                         {inputs(), call.batch, call.steps},
                         {{1, x.row_stride, x.step_stride}, {1, inputs(), call.batch * inputs()}}};
      stream.launch(copy_kernel(DType::float32, DType::float32), shape_for(rows * inputs()),
                    {{rows * inputs(), walk, {x.data, scratch.inputs}},
                     scratch.inputs,
                     DType::float32,
                     DType::float32});
      x = {scratch.inputs, call.batch * inputs(), inputs()};
    }
    const int64_t width = gates_.sums;
    multiply(stream, {rows,
                      width,
                      inputs(),
                      {x.data, batch_major ? x.step_stride : x.row_stride},
                      {weight, inputs(), true},
                      scratch.sums,
                      width});
    if (batch_major) return {scratch.sums, width, call.steps * width};
    return {scratch.sums, call.batch * width, width};
  }

  // Returns false, with nothing done, if the layer or the batch doesn't suit the kernel.
  bool run_cooperatively(Stream& stream, const Sequence& sequence, int64_t steps,
                         const StepwiseMemory& memory, const float* weights) const {
    constexpr int64_t kMinSteps = 4;  // to amortise loading the weights
    if (steps < kMinSteps || sequence.batch > kMaxCooperativeRows || projection_.defined() ||
        gates_.kind == CellKind::gru_reset_before)
      return false;
    const auto units = static_cast<int32_t>(ceil_div(gates_.units, backend_.processors()));
    const CooperativeLayout layout(gates_, units, static_cast<int>(sequence.batch));
    const int64_t bytes = (layout.state + layout.partial_sums) * int64_t{sizeof(float)} +
                          int64_t{gates_.units} * layout.sums * size_of(recurrent_weight_.dtype());
    return bytes <= backend_.shared_bytes_per_block() &&
           stream.launch_cooperatively(cooperative_kernel(has_float16_weights()),
                                       {ceil_div(gates_.units, units), dim3(kThreads), bytes},
                                       {gates_, sequence, memory, weights, steps, units});
  }

  void run_stepwise(Stream& stream, const Sequence& sequence, int64_t steps,
                    const StepwiseMemory& memory, const Weights& weights) const {
    const LaunchShape shape = shape_for(sequence.batch * std::max(gates_.units, gates_.outputs));
    const auto enqueue = [&](int64_t count) {
      for (int64_t step = 0; step < count; ++step)
        enqueue_step(stream, shape, sequence.batch, memory, weights, step);
    };
    stream.launch(begin_kernel(), shape, {gates_, memory, sequence});
    if (!run_cooperatively(stream, sequence, steps, memory, weights.recurrent)) {
      const Stream::GraphKey key{id_, reinterpret_cast<uintptr_t>(memory.progress),
                                 static_cast<uintptr_t>(sequence.batch)};
      stream.replay(key, steps / kStepsPerGraph, [&] {
        enqueue(kStepsPerGraph);
        stream.launch(advance_kernel(), {1, dim3(1)}, {memory.progress, kStepsPerGraph});
      });
      enqueue(steps % kStepsPerGraph);
    }
    stream.launch(end_kernel(), shape, {gates_, memory, sequence});
  }

  void enqueue_step(Stream& stream, const LaunchShape& shape, int64_t batch,
                    const StepwiseMemory& memory, const Weights& weights, int64_t step) const {
    const int64_t units = gates_.units;
    const auto phase = [&](Phase which) {
      stream.launch(step_kernel(), shape, {gates_, memory, which, step});
    };
    const auto multiply_state = [&](const float* state, int64_t first_sum, int64_t sums) {
      multiply(stream, {batch,
                        sums,
                        gates_.outputs,
                        {state, gates_.outputs},
                        {weights.recurrent + first_sum, gates_.sums},
                        memory.sums + first_sum,
                        memory.sums_stride});
    };
    if (gates_.kind == CellKind::gru_reset_before) {
      multiply_state(memory.h, 0, 2 * units);
      phase(Phase::reset);
      multiply_state(memory.spare, 2 * units, units);
    } else {
      multiply_state(memory.h, 0, gates_.sums);
    }
    if (!projection_.defined()) return phase(Phase::update);
    phase(Phase::before_projection);
    multiply(stream, {batch,
                      gates_.outputs,
                      units,
                      {memory.spare, units},
                      {weights.projection, units, true},
                      memory.sums,
                      memory.sums_stride});
    phase(Phase::after_projection);
  }

  // Unlike its address, a layer's id is never reused, so no graph is replayed after its weights are
  // freed.
  static inline std::atomic<uintptr_t> next_id{0};

  const CudaBackend& backend_;
  uintptr_t id_ = next_id++;
  Tensor input_weight_;      // [G * H, I]
  Tensor recurrent_weight_;  // [P, G * H]
  Tensor projection_;
  Tensor bias_;
  Tensor recurrent_bias_;
  Tensor peepholes_;
  Gates gates_;
  bool uses_tf32_;
};

}  // namespace

std::unique_ptr<const PackedRecurrent> CudaBackend::pack(const RecurrentLayer& layer) const {
  return std::make_unique<CudaRecurrent>(*this, layer);
}

}  // namespace nestrnn::internal::cuda
