#include "graph/src/device/tile_program.h"

#include <algorithm>

#include "core/internal/check.h"
#include "graph/src/device/tile_ops.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::internal::graph {
namespace {

// CUDA takes seconds to instantiate a larger graph.
constexpr int64_t kMaxLaunches = 20'000;

int64_t bytes_of(const Value& value) { return value.size() * size_of(value.dtype); }

}  // namespace

TileProgram::TileProgram(Program program)
    : program_(std::move(program)), constants_(program_.values.size()) {
  const auto has_no_room = [](const Value& value) { return value.shape.rank() == kMaxRank; };
  if (std::ranges::any_of(program_.values, has_no_room))
    throw Unrecordable("a value has no room for one more axis");
  int64_t launches = 0;
  for (const Instruction& instruction : program_.instructions) {
    launches += instruction.is<Recurrent>() ? program_.values[instruction.inputs[0]].shape[0] : 1;
    if (launches > kMaxLaunches) throw Unrecordable("it has too many steps for one CUDA graph");
    for (const ValueId input : instruction.inputs) upload(input);
    extras_.push_back(prepare(instruction));
  }
  for (const ValueId output : program_.outputs) upload(output);
  plan_lifetimes();
  for (Value& value : program_.values) value.constant = {};
}

void TileProgram::upload(ValueId value) {
  if (value != kNoValue && program_.is_constant(value) && !constants_[value].defined())
    constants_[value] = expand_dims(program_.values[value].constant, -1).to(device());
}

TileProgram::Extras TileProgram::prepare(const Instruction& instruction) {
  if (const auto* region = instruction.as<Region>()) throw Unrecordable(region->reason);
  if (instruction.is<Recurrent>())
    max_rows_ = std::max(max_rows_, program_.values[instruction.inputs[0]].shape[1]);
  Extras extras;
  if (const auto* assemble = instruction.as<Assemble>()) {
    const std::vector<Assemble::Source>& sources = assemble->sources;
    static_assert(sizeof(Assemble::Source) == 2 * sizeof(int32_t));
    extras.sources =
        Tensor::borrow(reinterpret_cast<const int32_t*>(sources.data()), {std::ssize(sources), 2})
            .to(device());
  } else if (const auto* branch = instruction.as<Branch>()) {
    for (const size_t i : {0, 1}) {
      if (branch->sides[i].program == nullptr) continue;
      extras.sides[i] = std::make_unique<TileProgram>(*branch->sides[i].program);
      max_rows_ = std::max(max_rows_, extras.sides[i]->max_rows_);
    }
  }
  return extras;
}

void TileProgram::plan_lifetimes() {
  std::vector<int32_t> reads_left = program_.use_counts();
  int64_t bytes = 0;
  for (const ValueId input : program_.inputs) {
    if (input == kNoValue) continue;
    bytes += bytes_of(program_.values[input]);
    ++reads_left[input];  // a graph keeps its inputs
  }
  peak_bytes_ = bytes;
  for (size_t i = 0; i < extras_.size(); ++i) {
    const Instruction& instruction = program_.instructions[i];
    for (const ValueId output : instruction.outputs) bytes += bytes_of(program_.values[output]);
    int64_t inside = 0;
    for (const auto& side : extras_[i].sides) inside += side != nullptr ? side->peak_bytes_ : 0;
    peak_bytes_ = std::max(peak_bytes_, bytes + inside);
    for (const ValueId input : instruction.inputs) {
      if (input == kNoValue || program_.is_constant(input) || --reads_left[input] > 0) continue;
      extras_[i].last_reads.push_back(input);
      bytes -= bytes_of(program_.values[input]);
    }
  }
}

std::vector<Tensor> TileProgram::allocate_inputs(int64_t lanes) const {
  std::vector<Tensor> tiles;
  tiles.reserve(program_.inputs.size());
  for (const ValueId id : program_.inputs) {
    const Value value = id != kNoValue ? program_.values[id] : Value{.shape = {0}};
    tiles.push_back(Tensor::empty(value.shape.with_axis(-1, lanes), value.dtype, device()));
  }
  return tiles;
}

std::vector<Tensor> TileProgram::run(Inputs inputs, int64_t lanes, const Tensor& iota) const {
  std::vector<Tensor> tiles = constants_;
  const auto tiles_of = [&](std::span<const ValueId> ids) {
    std::vector<Tensor> found;
    for (const ValueId id : ids) found.push_back(id != kNoValue ? tiles[id] : Tensor());
    return found;
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (program_.inputs[i] != kNoValue) tiles[program_.inputs[i]] = inputs[i];
  }
  for (size_t i = 0; i < extras_.size(); ++i) {
    const Instruction& instruction = program_.instructions[i];
    TileSite site{tiles_of(instruction.inputs), {}, extras_[i], lanes, iota};
    for (const ValueId id : instruction.outputs) {
      const Value& value = program_.values[id];
      site.results.emplace_back(value.shape.with_axis(-1, lanes), value.dtype);
    }
    for (const ValueId id : extras_[i].last_reads) tiles[id] = {};
    const auto is_empty = [](const TensorSpec& spec) { return spec.shape().elements() == 0; };
    if (!site.results.empty() && std::ranges::all_of(site.results, is_empty)) continue;
    const std::vector<Tensor> results = run_on_tiles(instruction.operation, site);
    for (size_t j = 0; j < results.size(); ++j) tiles[instruction.outputs[j]] = results[j];
  }
  return tiles_of(program_.outputs);
}

}  // namespace nestrnn::internal::graph
