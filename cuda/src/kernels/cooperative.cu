// The units are divided among the blocks, and each block keeps its units' weights in shared memory
// for the whole sequence. The grid synchronises once a step, to exchange h.
#include <type_traits>

#include <cooperative_groups.h>
#include <cuda_fp16.h>

#include "cuda/src/kernels/gates.cuh"

namespace nestrnn::internal::cuda {
namespace {

template <class Weight>
class Block {
 public:
  __device__ explicit Block(const CooperativeArgs& args)
      : args_(args),
        layout_(args.gates, args.units_per_block, static_cast<int>(args.sequence.batch)),
        units_(args.gates.units),
        batch_(static_cast<int>(args.sequence.batch)),
        first_unit_(static_cast<int>(blockIdx.x) * args.units_per_block) {}

  __device__ void run() const {
    load_weights();
    float* before = args_.memory.h;
    float* after = args_.memory.spare;
    for (int64_t step = 0; step < args_.steps; ++step) {
      for_each(batch_ * units_, [&](int i) { h()[i] = before[i]; });
      __syncthreads();
      for (int slot = 0; slot < batch_; slot += kMaxRowsPerBlock) multiply(slot);
      update(step, after);
      cooperative_groups::this_grid().sync();  // h is whole
      float* const written = after;
      after = before;
      before = written;
    }
    if (before != args_.memory.h)
      for_each_unit([&](int /*slot*/, int /*unit*/, int at) { args_.memory.h[at] = before[at]; });
  }

 private:
  __device__ float* h() const { return shared<float>(); }
  __device__ float* partial_sums() const { return h() + layout_.state; }
  __device__ Weight* weights() const {
    return reinterpret_cast<Weight*>(partial_sums() + layout_.partial_sums);
  }

  template <class Visit>
  __device__ static void for_each(int count, const Visit& visit) {
    for (int i = static_cast<int>(threadIdx.x); i < count; i += kThreads) visit(i);
  }

  template <class Visit>
  __device__ void for_each_unit(const Visit& visit) const {
    for_each(batch_ * args_.units_per_block, [&](int i) {
      const int slot = i / args_.units_per_block;
      const int unit = first_unit_ + i % args_.units_per_block;
      if (unit < units_) visit(slot, unit, slot * units_ + unit);
    });
  }

  // Which of the layer's G * H sums this is, or -1 in the last block's padding.
  __device__ int column_of(int sum) const {
    const int unit = first_unit_ + sum % args_.units_per_block;
    return unit < units_ ? sum / args_.units_per_block * units_ + unit : -1;
  }

  __device__ void load_weights() const {
    for_each(units_ * layout_.sums, [&](int i) {
      const int column = column_of(i % layout_.sums);
      const float weight =
          column >= 0 ? args_.weights[int64_t{i / layout_.sums} * args_.gates.sums + column] : 0;
      if constexpr (std::is_same_v<Weight, float>) {
        weights()[i] = weight;
      } else {
        weights()[i] = __float2half_rn(weight);  // exact: it was stored as float16
      }
    });
  }

  __device__ float weight_at(int i) const {
    if constexpr (std::is_same_v<Weight, float>) {
      return weights()[i];
    } else {
      return __half2float(weights()[i]);
    }
  }

  // This block's sums for a few slots. Each thread adds every `slices`-th term of one sum.
  __device__ void multiply(int first_slot) const {
    constexpr int kRows = kMaxRowsPerBlock;
    const int parts = layout_.sums * layout_.slices;
    for_each(parts, [&](int part) {
      float sums[kRows] = {};
      for (int k = part / layout_.sums; k < units_; k += layout_.slices) {
        const float weight = weight_at(k * layout_.sums + part % layout_.sums);
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          if (first_slot + r < batch_) sums[r] += weight * h()[(first_slot + r) * units_ + k];
        }
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) partial_sums()[r * parts + part] = sums[r];
    });
    __syncthreads();
    for_each(kRows * layout_.sums, [&](int i) {
      const int r = i / layout_.sums;
      const int column = column_of(i % layout_.sums);
      if (first_slot + r >= batch_ || column < 0) return;
      float sum = 0;
      for (int part = i % layout_.sums; part < parts; part += layout_.sums)
        sum += partial_sums()[r * parts + part];
      args_.memory.sums[(first_slot + r) * args_.memory.sums_stride + column] = sum;
    });
    __syncthreads();
  }

  __device__ void update(int64_t step, float* after) const {
    const Sequence& sequence = args_.sequence;
    for_each_unit([&](int slot, int index, int at) {
      const RowLength row = row_in(sequence, slot);
      float next = h()[at];
      if (step < row.length) {
        const int64_t time = time_of(sequence, row, step);
        const Unit unit{args_.gates, sequence.sums.at(time, row.row),
                        args_.memory.sums + slot * args_.memory.sums_stride, index};
        const bool is_lstm = args_.gates.kind == CellKind::lstm;
        float carried = is_lstm ? args_.memory.c[at] : next;
        next = unit.next(carried);
        if (is_lstm) args_.memory.c[at] = carried;
        sequence.y.at(time, row.row)[index] = next;
      }
      after[at] = next;
    });
  }

  const CooperativeArgs& args_;
  CooperativeLayout layout_;
  int units_;
  int batch_;
  int first_unit_;
};

template <class Weight>
__global__ void __launch_bounds__(kThreads, 1)
    run_cooperative(const __grid_constant__ CooperativeArgs args) {
  Block<Weight>(args).run();
}

}  // namespace

Kernel<CooperativeArgs> cooperative_kernel(bool has_float16_weights) {
  return has_float16_weights ? run_cooperative<__half> : run_cooperative<float>;
}

}  // namespace nestrnn::internal::cuda
