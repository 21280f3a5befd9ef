#include "core/src/cpu/recurrent_columns.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/internal/lanes.h"
#include "core/src/cpu/tiling.h"

namespace nestrnn::internal {
namespace {

constexpr int64_t kMaxVectors = 4;
constexpr int64_t kBlockBytes = 16 << 10;  // which leaves half the first-level cache for weights
constexpr int64_t kManyWeightBytes = 256 << 10;
constexpr double kStepCycles = 80;

// The number of scratch arrays [units, block]: the gate sums, h, and either c or a GRU's
// temporaries.
int64_t scratch_arrays(CellKind kind) {
  return gate_count(kind) + 1 + (kind == CellKind::gru_reset_after ? 3 : 1);
}

}  // namespace

// The products of a block of one width.
class RecurrentColumns::Block {
 public:
  Block(const RecurrentColumns& layer, int64_t width, int64_t x_stride)
      : layer_(layer),
        width_(width),
        family_(width < layer.kernels_.dense.along_positions.width
                    ? layer.kernels_.dense.along_few_positions
                    : layer.kernels_.dense.along_positions),
        // A tile may not span two panels, and a gate starts at any vector of one.
        tiling_(family_, layer.units_, width / family_.width,
                layer.kernels_.dense.along_positions.width),
        settings_(layer.step_.settings()) {
    const RecurrentStep& step = layer.step_;
    settings_.units = round_up(layer.units_ * width, layer.kernels_.dense.along_positions.width);
    for (int64_t i = 0; i < kMaxVectors; ++i)
      positions_[i] = {i * family_.width, i * family_.width};
    input_ = product_of(step.input_product(), x_stride, true);
    recurrent_ = product_of(step.recurrent(), width, layer.kind_ == CellKind::gru_reset_after);
    if (layer.kind_ == CellKind::gru_reset_before)
      candidate_ = product_of(step.second(), width, false);
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  double step_cycles() const {
    const int64_t gates = gate_count(layer_.kind_);
    const int64_t bytes = layer_.step_.input_product().bytes() + layer_.step_.recurrent_bytes();
    return tiling_.cycles(gates, layer_.inputs_, input_.store, bytes) +
           tiling_.cycles(gates, layer_.units_, input_.store, bytes) + kStepCycles +
           gate_cycles(layer_.kind_, settings_.units, layer_.kernels_.dense.along_positions.width);
  }

  // Runs one block of the call's columns from `first` on through all their steps.
  void run(const ColumnCall& call, int64_t first) const {
    const int64_t units = layer_.units_;
    const int64_t count = std::min(width_, call.columns - first);
    const int64_t size = settings_.units;
    float* h = call.scratch;
    float* sums = h + size;
    float* other = sums + gate_count(layer_.kind_) * size;
    const auto copy = [&](Rows<const float> from, Rows<float> to) {
      if (call.columns == width_) return layer_.kernels_.copy_rows(1, units * count, from, to);
      layer_.kernels_.copy_rows(units, count, from, to);
    };
    const auto load = [&](const float* state, float* to) {
      if (state == nullptr || count < width_) std::fill_n(to, size, 0.F);
      if (state != nullptr) copy({state + first, call.columns}, {to, width_});
    };
    // The gates read whole vectors, which may reach past what the products write.
    if (size > units * width_) std::fill_n(h, scratch_arrays(layer_.kind_) * size, 0.F);
    const bool has_cells = layer_.kind_ == CellKind::lstm;
    load(call.initial_h, h);
    if (has_cells) load(call.initial_c, other);
    for (int64_t n = 0; n < call.steps; ++n) {
      const int64_t t = call.reverse ? call.steps - 1 - n : n;
      advance(call.x + t * call.x_step_stride + first, {1, {sums, 0}, {h, 0}, {other, 0}});
      copy({h, width_}, {call.y + t * units * call.columns + first, call.columns});
    }
    if (call.final_h != nullptr) copy({h, width_}, {call.final_h + first, call.columns});
    if (has_cells && call.final_c != nullptr)
      copy({other, width_}, {call.final_c + first, call.columns});
  }

 private:
  // Each gate is a group.
  TileProduct product_of(const PackedMatrix& matrix, int64_t x_stride, bool from_bias) const {
    const Panels& panels = matrix.panels();
    const int64_t padded = layer_.step_.settings().units;
    return {.weights = static_cast<const float*>(panels.data),
            .panel_stride = panels.panel_stride,
            .bias = from_bias ? matrix.bias() : nullptr,
            .depth = {{{}, {}, {panels.depth, x_stride, panels.depth_stride}}},
            .positions = positions_.data(),
            .outputs = layer_.units_,
            .output_stride = width_,
            .group = {.out = settings_.units, .columns = padded, .bias = padded},
            .store = {.count = family_.width}};
  }

  void multiply(const TileProduct& product, int64_t gates, const float* x, float* out) const {
    for (const auto& [kernel, outputs, positions] : tiling_.parts())
      kernel->run(product, {{0, gates}, outputs, positions}, x, out);
  }

  void advance(const float* x, const GateRows& rows) const {
    const GateKernels& gates = layer_.step_.gates();
    const CellKind kind = layer_.kind_;
    float* sums = rows.sums.data;
    multiply(input_, gate_count(kind), x, sums);
    if (kind == CellKind::gru_reset_after) {
      multiply(recurrent_, 3, rows.h.data, rows.other.data);
      gates.gru_reset_after(settings_, rows);
    } else if (kind == CellKind::gru_reset_before) {
      multiply(recurrent_, 2, rows.h.data, sums);
      gates.gru_reset(settings_, rows);
      multiply(candidate_, 1, rows.other.data, sums + 2 * settings_.units);
      gates.gru_update(settings_, rows);
    } else {
      multiply(recurrent_, gate_count(kind), rows.h.data, sums);
      (kind == CellKind::lstm ? gates.lstm : gates.rnn)(settings_, rows);
    }
  }

  const RecurrentColumns& layer_;
  int64_t width_;
  const TileFamily& family_;
  Tiling tiling_;
  GateSettings settings_;
  std::array<Position, kMaxVectors> positions_{};
  TileProduct input_;
  TileProduct recurrent_;
  TileProduct candidate_;
};

bool RecurrentColumns::suits(const RecurrentLayer& layer) {
  return layer.precision == Precision::float32 && !layer.peepholes.defined() &&
         !layer.projection.defined();
}

RecurrentColumns::RecurrentColumns(const RecurrentLayer& layer, const RecurrentStep& step)
    : step_(step), kind_(layer.kind), inputs_(layer.inputs()), units_(layer.units()) {
  const int64_t lanes = kernels_.dense.along_positions.width;
  const int64_t fitting = kBlockBytes / (scratch_arrays(kind_) * units_ * lanes * 4);
  // Large weights miss the nearest caches, so each load should serve a whole tile, even if the
  // block then doesn't fit the first-level cache.
  const bool is_large = step.input_product().bytes() + step.recurrent_bytes() > kManyWeightBytes;
  widest_ = lanes * (is_large ? 3 : std::clamp<int64_t>(fitting, 1, kMaxVectors));
}

int64_t RecurrentColumns::scratch_size() const {
  return round_up(scratch_arrays(kind_) * units_ * widest_, kSlackFloats);
}

int64_t RecurrentColumns::block_width(int64_t left) const {
  const int64_t few = kernels_.dense.along_few_positions.width;
  return left <= few ? few
                     : std::min(widest_, round_up(left, kernels_.dense.along_positions.width));
}

double RecurrentColumns::step_cycles(int64_t columns) const {
  const int64_t whole = columns / widest_;
  const int64_t left = columns % widest_;
  return (whole > 0 ? whole * Block(*this, widest_, 0).step_cycles() : 0) +
         (left > 0 ? Block(*this, block_width(left), 0).step_cycles() : 0);
}

void RecurrentColumns::run(const ColumnCall& call) const {
  for (int64_t first = 0; first < call.columns;) {
    const int64_t width = block_width(call.columns - first);
    const Block block(*this, width, call.x_input_stride);
    for (; first < call.columns && block_width(call.columns - first) == width; first += width)
      block.run(call, first);
  }
}

}  // namespace nestrnn::internal
