// float32 weights, laid out once for a back end's tuned kernels. They are immutable, so any number
// of threads may run them at once.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <span>

#include "core/internal/functions.h"
#include "nestrnn/core/activation.h"
#include "nestrnn/core/precision.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

class ThreadPool;
struct Filter;

class PackedLinear {
 public:
  virtual ~PackedLinear() = default;

  /// y [..., outputs] from x [..., inputs], both contiguous. On the CPU, a row's result doesn't
  /// depend on the other rows.
  virtual void run(const Tensor& x, const Tensor& y) const = 0;
  /// y [outputs, ...] from x [inputs, ...], both contiguous, only on an accelerator.
  virtual void run_columns(const Tensor& /*x*/, const Tensor& /*y*/) const {}
  /// float32 [outputs, inputs] from the packed weights.
  virtual Tensor unpack() const = 0;
  /// The weights for a Contraction, or null unless one would be bit-identical to `run`.
  virtual const Filter* filter() const { return nullptr; }
};

/// Packs for the CPU without skipping the zeros of a banded matrix, so that results are
/// bit-identical to `matmul` even for NaN inputs.
std::unique_ptr<const PackedLinear> pack_like_matmul(const Tensor& weight);

enum class CellKind : uint8_t { rnn, gru_reset_after, gru_reset_before, lstm };

constexpr int64_t gate_count(CellKind kind) {
  if (kind == CellKind::rnn) return 1;
  return kind == CellKind::lstm ? 4 : 3;
}

/// One direction of one layer, with G gates, I inputs, H units and P outputs (H, unless it is
/// projected). Gates are in PyTorch's order: i, f, g, o for an LSTM and r, z, n for a GRU.
struct RecurrentLayer {
  CellKind kind = CellKind::rnn;
  Tensor input_weight{};      // [G * H, I]
  Tensor recurrent_weight{};  // [G * H, P]
  Tensor bias{};              // [G * H]: every bias that can be added to the input product
  Tensor recurrent_bias{};    // [G * H], only for gru_reset_after
  Tensor projection{};        // [P, H], or undefined
  Tensor peepholes{};         // [3, H] for i, f and o, or undefined
  Activation activation = Activation::tanh();
  Activation gate_activation = Activation::sigmoid();
  double cell_clip = 0;  // 0 for none
  double projection_clip = 0;
  Precision precision = Precision::float32;

  int64_t inputs() const { return input_weight.shape(1); }
  int64_t units() const { return input_weight.shape(0) / gate_count(kind); }
  int64_t outputs() const { return recurrent_weight.shape(1); }
};

Unary as_unary(Activation activation);

/// [steps, batch, width] in memory, with each row's elements adjacent.
template <class T>
struct SequenceBuffer {
  T* data = nullptr;
  int64_t step_stride = 0;
  int64_t row_stride = 0;

  NESTRNN_ANY_DEVICE T* at(int64_t step, int64_t row) const {
    return data + step * step_stride + row * row_stride;
  }
};

/// A row of the batch, and how many steps it has.
struct RowLength {
  int64_t row;
  int64_t length;
};

struct RecurrentCall {
  int64_t steps = 0;
  int64_t batch = 0;
  bool reverse = false;
  std::span<const RowLength> rows{};  // in host memory, longest first; none if all are full
  SequenceBuffer<const float> x{};    // never read past a row's length
  SequenceBuffer<float> y{};          // zeroed past a row's length
  const float* initial_h = nullptr;   // [batch, P], or null for zeros
  const float* initial_c = nullptr;   // [batch, H], likewise
  float* final_h = nullptr;           // may be the same memory as the initial state
  float* final_c = nullptr;
  float* scratch = nullptr;  // aligned to 64 bytes

  // On the CPU, threads share a batch: this call takes every `parts`th row, from row `part` on.
  int64_t part = 0;
  int64_t parts = 1;
  // Alternatively, the threads of this pool share the outputs of each product.
  ThreadPool* pool = nullptr;

  // Counts the calls. Its parity sets the direction of the sweep over the weights, which helps the
  // cache and changes no result.
  int64_t run_index = 0;

  // On the CPU the call stops after this time, and its results are then invalid.
  const std::chrono::steady_clock::time_point* stop_at = nullptr;

  // On an accelerator, instead of `rows`: one for each row in any order, in device memory.
  const RowLength* device_rows = nullptr;
};

/// A call on the CPU whose batch is the innermost axis, as in a tile of streams. Every column takes
/// all the steps.
struct ColumnCall {
  int64_t steps = 0;
  int64_t columns = 0;
  bool reverse = false;
  const float* x = nullptr;  // [steps, I, columns]; kSlackFloats past it may be read
  int64_t x_step_stride = 0;
  int64_t x_input_stride = 0;
  float* y = nullptr;                // [steps, P, columns], contiguous, as are the states
  const float* initial_h = nullptr;  // [P, columns], or null for zeros
  const float* initial_c = nullptr;
  float* final_h = nullptr;
  float* final_c = nullptr;
  float* scratch = nullptr;  // aligned to 64 bytes
};

class PackedRecurrent {
 public:
  virtual ~PackedRecurrent() = default;

  /// The floats of scratch memory that a call needs.
  virtual int64_t scratch_size(int64_t steps, int64_t batch) const = 0;

  /// Sets the layer's three matrices from the packed ones.
  virtual void unpack(RecurrentLayer& layer) const = 0;

  /// Whether one step has enough weights for `RecurrentCall::pool` to pay.
  virtual bool can_split_units() const { return false; }

  /// On the CPU it neither allocates nor throws, and a row's result depends only on that row.
  virtual void run(const RecurrentCall& call) const = 0;

  /// Rough estimates of the time of one step on the CPU, by rows and by columns. The second is
  /// empty for a layer that can't be run by columns.
  virtual double step_cycles(int64_t /*batch*/) const { return 0; }
  virtual std::optional<double> column_step_cycles(int64_t /*columns*/) const { return {}; }
  virtual int64_t column_scratch_size() const { return 0; }
  /// Each column's result is bit-identical to what `run` gives for a row.
  virtual void run_columns(const ColumnCall& /*call*/) const {}
};

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

}  // namespace nestrnn::internal
