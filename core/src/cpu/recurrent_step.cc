#include "core/src/cpu/recurrent_step.h"

#include <algorithm>
#include <vector>

#include "core/internal/tensor_access.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

// The chosen gates of `values` [G * units, ...], each followed by zeros up to `padded` rows.
Tensor reorder_and_pad_gates(const Tensor& values, const std::vector<int64_t>& gates, int64_t units,
                             int64_t padded) {
  if (!values.defined()) return values;
  Shape padding = values.shape();
  padding[0] = padded - units;
  std::vector<Tensor> parts;
  for (const int64_t gate : gates) {
    parts.push_back(slice(values, 0, gate * units, (gate + 1) * units));
    parts.push_back(zeros(padding));
  }
  return concat(parts, 0);
}

std::vector<int64_t> kernel_order(CellKind kind) {
  if (kind == CellKind::rnn) return {0};
  // The three sigmoid gates are adjacent, so that one pass activates them.
  return kind == CellKind::lstm ? std::vector<int64_t>{0, 1, 3, 2} : std::vector<int64_t>{0, 1, 2};
}

// An odd number of cache lines, so that the rows of a tile fall into different cache sets.
int64_t spread_stride(int64_t floats) { return (ceil_div(floats, 16) | 1) * 16; }

SmallStepKernel small_step_for(const RecurrentLayer& layer, const GateSettings& settings) {
  constexpr int64_t kMaxWeights = 4096;  // beyond this, the gemm's throughput matters most
  const bool is_plain = layer.precision == Precision::float32 && !layer.projection.defined() &&
                        settings.is_standard();
  if (!is_plain || layer.recurrent_weight.size() > kMaxWeights) return nullptr;
  if (layer.kind == CellKind::lstm) return small_step_kernels().lstm;
  return layer.kind == CellKind::gru_reset_after ? small_step_kernels().gru : nullptr;
}

}  // namespace

double gate_cycles(CellKind kind, int64_t units, int64_t lanes) {
  const int64_t activations = kind == CellKind::lstm ? 5 : gate_count(kind);
  return (lanes > 8 ? 12.0 : 7.0) * activations * ceil_div(units, lanes);
}

RecurrentStep::RecurrentStep(const RecurrentLayer& layer)
    : kind_(layer.kind), projection_clip_(static_cast<float>(layer.projection_clip)) {
  const GemmKernel kernel = gemm_kernel(layer.precision);
  const int64_t units = layer.units();
  const int64_t padded = round_up(units, kernel.lanes);
  const auto pack = [&](const Tensor& weight, const Tensor& bias,
                        const std::vector<int64_t>& gates) {
    return PackedMatrix(kernel, reorder_and_pad_gates(weight, gates, units, padded),
                        reorder_and_pad_gates(bias, gates, units, padded));
  };

  input_ = pack(layer.input_weight, layer.bias, kernel_order(kind_));
  if (kind_ == CellKind::gru_reset_before) {
    recurrent_ = pack(layer.recurrent_weight, {}, {0, 1});
    second_ = pack(layer.recurrent_weight, {}, {2});
  } else {
    recurrent_ = pack(layer.recurrent_weight, layer.recurrent_bias, kernel_order(kind_));
    if (layer.projection.defined()) second_ = PackedMatrix(kernel, layer.projection, {});
  }
  if (layer.peepholes.defined()) {
    peepholes_ = reorder_and_pad_gates(reshape(layer.peepholes, {-1}), {0, 1, 2}, units, padded);
  }
  settings_ = {.units = padded,
               .activation = as_unary(layer.activation),
               .gate_activation = as_unary(layer.gate_activation),
               .peepholes = peepholes_.defined() ? raw<float>(peepholes_) : nullptr,
               .cell_clip = static_cast<float>(layer.cell_clip)};
  small_step_ = small_step_for(layer, settings_);
  sums_stride_ = spread_stride(input_.padded_outputs());
  state_stride_ = spread_stride(std::max(padded, second_.padded_outputs()));
}

void RecurrentStep::unpack(RecurrentLayer& layer) const {
  const int64_t units = layer.units();
  // Each order of the gates is its own inverse.
  const auto restore = [&](const Tensor& arranged) {
    std::vector<Tensor> gates;
    for (const int64_t gate : kernel_order(kind_))
      gates.push_back(slice(arranged, 0, gate * settings_.units, gate * settings_.units + units));
    return concat(gates, 0);
  };
  layer.input_weight = restore(input_.unpack());
  layer.recurrent_weight = restore(kind_ == CellKind::gru_reset_before
                                       ? concat({recurrent_.unpack(), second_.unpack()}, 0)
                                       : recurrent_.unpack());
  if (layer.projection.defined()) layer.projection = second_.unpack();
}

double RecurrentStep::cycles(int64_t rows) const {
  constexpr double kStepCycles = 150;
  constexpr double kRowCycles = 85;
  const int64_t lanes = input_.panels().depth_stride / 2;
  const auto bytes = static_cast<double>(input_.bytes() + recurrent_.bytes() + second_.bytes());
  // A cycle multiplies 64 bytes of weights, or brings 32 from the second-level cache.
  const double products =
      std::max(rows * bytes / std::min<int64_t>(8 * lanes, 64), bytes > 32 << 10 ? bytes / 32 : 0);
  return kStepCycles + products + rows * (kRowCycles + gate_cycles(kind_, settings_.units, lanes));
}

void RecurrentStep::advance(int64_t rows, Rows<float> sums, const StepMemory& memory,
                            Sweep sweep) const {
  if (rows == 1 && small_step_ != nullptr) {
    return small_step_({settings_.units, recurrent_.panels(), recurrent_.bias(), sums.data,
                        memory.h.data, memory.c.data, memory.spare.data});
  }
  const Rows<const float> h = memory.h.read_only();
  if (kind_ == CellKind::gru_reset_after) {
    recurrent_.multiply(rows, h, memory.spare, sweep);
    return gates_.gru_reset_after(settings_, {rows, sums, memory.h, memory.spare});
  }
  recurrent_.accumulate(rows, h, sums, sweep);
  if (kind_ == CellKind::rnn) return gates_.rnn(settings_, {rows, sums, memory.h, {}});
  if (kind_ == CellKind::gru_reset_before) {
    gates_.gru_reset(settings_, {rows, sums, memory.h, memory.spare});
    second_.accumulate(rows, memory.spare.read_only(), sums.from(0, 2 * settings_.units), sweep);
    return gates_.gru_update(settings_, {rows, sums, memory.h, {}});
  }
  const bool projected = second_.padded_outputs() > 0;
  gates_.lstm(settings_, {rows, sums, projected ? memory.spare : memory.h, memory.c});
  if (projected) project(rows, memory);
}

void RecurrentStep::project(int64_t rows, const StepMemory& memory) const {
  second_.multiply(rows, memory.spare.read_only(), memory.h);
  if (projection_clip_ == 0) return;
  for (int64_t row = 0; row < rows; ++row) {
    for (float& value : std::span(memory.h[row], second_.padded_outputs())) {
      value = std::clamp(value, -projection_clip_, projection_clip_);
    }
  }
}

}  // namespace nestrnn::internal
