// Blocks never wait for each other: each has all the weights, and rows of its own.
#include "cuda/src/kernels/gates.cuh"

namespace nestrnn::internal::cuda {
namespace {

template <int kRegisterWeights, int kRows>
class Block {
 public:
  __device__ explicit Block(const PersistentArgs& args)
      : gates_(args.gates),
        sequence_(args.sequence),
        layout_(args.gates, kRows),
        thread_(static_cast<int>(threadIdx.x)) {
    const auto weight = [&](int k) {
      return k < gates_.units ? args.weights[k * gates_.sums + thread_] : 0;
    };
#pragma unroll
    for (int k = 0; k < kRegisterWeights; ++k) register_weights_[k] = weight(k);
    for (int k = kRegisterWeights; k < layout_.depth; ++k)
      weights()[(k - kRegisterWeights) * gates_.sums + thread_] = weight(k);
  }

  __device__ void run() {
    load_state();
    float upcoming[kRows];
    fetch_inputs(0, upcoming);
    const bool resets_first = gates_.kind == CellKind::gru_reset_before;
    const bool waits_for_reset = resets_first && thread_ >= 2 * gates_.units;
    int64_t longest = 0;
    for (int r = 0; r < kRows; ++r) longest = combine(BinaryOp::maximum, longest, row_at(r).length);
    __syncthreads();
    for (int64_t step = 0; step < longest; ++step) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) from_input()[r * gates_.sums + thread_] = upcoming[r];
      fetch_inputs(step + 1, upcoming);  // a step early, to hide the wait for memory
      if (!waits_for_reset) multiply(h());
      __syncthreads();  // the sums are whole
      if (resets_first) {
        for_each_unit(
            [&](int r, int u, int at) { reset_h()[at] = unit(r, u).gate_value(0) * h()[at]; });
        __syncthreads();
        if (waits_for_reset) multiply(reset_h());
        __syncthreads();
      }
      update(step);
      __syncthreads();  // h is whole
    }
    store_state();
  }

 private:
  __device__ float* h() const { return shared<float>(); }
  __device__ float* c() const { return h() + layout_.state; }
  __device__ float* reset_h() const { return c() + layout_.state; }
  __device__ float* from_input() const { return reset_h() + layout_.state; }
  __device__ float* from_state() const { return from_input() + layout_.sums; }
  __device__ float* weights() const { return from_state() + layout_.sums; }

  __device__ static int64_t slot_of(int r) { return int64_t{blockIdx.x} * kRows + r; }
  __device__ RowLength row_at(int r) const { return row_in(sequence_, slot_of(r)); }
  __device__ bool is_lstm() const { return gates_.kind == CellKind::lstm; }

  __device__ Unit unit(int r, int u) const {
    return {gates_, from_input() + r * gates_.sums, from_state() + r * gates_.sums, u};
  }

  // Calls `visit(row, unit, its index in the state)` for this thread's share of the block's units.
  template <class Visit>
  __device__ void for_each_unit(const Visit& visit) const {
    for (int i = thread_; i < kRows * gates_.units; i += gates_.sums) {
      const int r = kRows == 1 ? 0 : i / gates_.units;
      const int u = i - r * gates_.units;
      if (slot_of(r) < sequence_.batch) visit(r, u, r * layout_.depth + u);
    }
  }

  __device__ void load_state() const {
    for (int i = thread_; i < 3 * layout_.state; i += gates_.sums) h()[i] = 0;  // padding included
    __syncthreads();
    for_each_unit([&](int r, int u, int at) {
      const int64_t from = row_at(r).row * gates_.units + u;
      h()[at] = value_or_zero(sequence_.initial_h, from);
      if (is_lstm()) c()[at] = value_or_zero(sequence_.initial_c, from);
    });
  }

  __device__ void store_state() const {
    for_each_unit([&](int r, int u, int at) {
      const RowLength row = row_at(r);
      sequence_.final_h[row.row * gates_.units + u] = h()[at];
      if (is_lstm()) sequence_.final_c[row.row * gates_.units + u] = c()[at];
      zero_tail(sequence_, row, u);
    });
  }

  __device__ void fetch_inputs(int64_t step, float (&sums)[kRows]) const {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const RowLength row = row_at(r);
      sums[r] = step < row.length
                    ? sequence_.sums.at(time_of(sequence_, row, step), row.row)[thread_]
                    : 0;
    }
  }

  // This thread's sum for each row. All threads read the same 16 bytes of state, as one broadcast.
  __device__ void multiply(const float* state) const {
    float even[kRows] = {};
    float odd[kRows] = {};
    const auto add = [&](int k, float w0, float w1, float w2, float w3) {
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const float4 x = *reinterpret_cast<const float4*>(state + r * layout_.depth + k);
        even[r] += w0 * x.x;
        odd[r] += w1 * x.y;
        even[r] += w2 * x.z;
        odd[r] += w3 * x.w;
      }
    };
#pragma unroll
    for (int k = 0; k < kRegisterWeights; k += 4)
      add(k, register_weights_[k], register_weights_[k + 1], register_weights_[k + 2],
          register_weights_[k + 3]);
    const int stride = gates_.sums;
    for (int k = kRegisterWeights; k < layout_.depth; k += 4) {
      const float* w = weights() + (k - kRegisterWeights) * stride + thread_;
      add(k, w[0], w[stride], w[2 * stride], w[3 * stride]);
    }
#pragma unroll
    for (int r = 0; r < kRows; ++r) from_state()[r * stride + thread_] = even[r] + odd[r];
  }

  __device__ void update(int64_t step) const {
    for_each_unit([&](int r, int u, int at) {
      const RowLength row = row_at(r);
      if (step >= row.length) return;
      const float next = unit(r, u).next(is_lstm() ? c()[at] : h()[at]);
      h()[at] = next;
      sequence_.y.at(time_of(sequence_, row, step), row.row)[u] = next;
    });
  }

  const Gates& gates_;
  const Sequence& sequence_;
  PersistentLayout layout_;
  int thread_;
  float register_weights_[kRegisterWeights];
};

template <int kRegisterWeights, int kRows>
__global__ void __launch_bounds__(kMaxPersistentThreads, 1)
    run_sequence(const __grid_constant__ PersistentArgs args) {
  Block<kRegisterWeights, kRows>(args).run();
}

}  // namespace

Kernel<PersistentArgs> persistent_kernel(int register_weights, int rows) {
  constexpr int kMany = kMaxRowsPerBlock;
  if (register_weights == 32) return rows == 1 ? run_sequence<32, 1> : run_sequence<32, kMany>;
  return rows == 1 ? run_sequence<max_register_weights(1), 1>
                   : run_sequence<max_register_weights(kMany), kMany>;
}

}  // namespace nestrnn::internal::cuda
