#include "graph/internal/plan.h"

#include <limits>

#include "core/internal/check.h"
#include "core/internal/flush_denormals.h"
#include "graph/internal/device_plan.h"
#include "graph/src/lowering/lower.h"
#include "graph/src/passes/passes.h"

namespace nestrnn::internal::graph {
namespace {

// A tile with a larger arena falls out of the caches, and so gains nothing over narrower tiles.
constexpr int64_t kMaxTileBytes = 16 << 20;
constexpr int64_t kCacheBytes = 1 << 20;
// A program with more instructions gets just two widths, to save time and memory.
constexpr size_t kLongProgram = 5'000;
constexpr int64_t kBytesPerKernel = 1024;
// A convolution's kernel has a table with an entry for each position of its result, at most.
constexpr int64_t kBytesPerPosition = 16;
constexpr int64_t kMaxPositions = 1 << 25;

int64_t count_positions(const Program& program) {
  int64_t count = 0;
  for (const Instruction& instruction : program.instructions) {
    if (instruction.is<primitive::Convolution>()) {
      const Value& result = program.values[instruction.outputs[0]];
      count += std::min(result.size() / result.shape[1], kMaxPositions);
    } else if (const auto* branch = instruction.as<Branch>()) {
      for (const Branch::Side& side : branch->sides)
        count += side.program != nullptr ? count_positions(*side.program) : 0;
    }
  }
  return count;
}

// The estimated cycles for one tile, including loading its inputs and storing its outputs.
double tile_cycles(const Schedule& schedule, const Ports& ports) {
  int64_t moved = 0;
  for (const std::vector<Port>* all : {&ports.inputs, &ports.outputs}) {
    for (const Port& port : *all) moved += port.used;
  }
  const double spill =
      std::max(0.0, 1 - double{kCacheBytes} / static_cast<double>(schedule.arena_bytes + 1));
  return schedule.cycles * (1 + spill / 2) +
         static_cast<double>(moved * schedule.lanes) * (schedule.lanes > 1 ? 0.5 : 0.125);
}

int64_t footprint_of(const Schedule& schedule) {
  int64_t bytes = std::ssize(schedule.kernels) * kBytesPerKernel;
  for (const Kernel& kernel : schedule.kernels) {
    for (const auto& branch : kernel.branches) bytes += footprint_of(*branch);
  }
  return bytes;
}

void describe_kernels(const Schedule& schedule, int depth, std::string& text) {
  for (const Kernel& kernel : schedule.kernels) {
    text += fmt::format("{:{}}{}", "", 2 * depth, kernel.name);
    for (const char* before = "  <- "; const std::string_view node : kernel.nodes)
      text += fmt::format("{}{}", std::exchange(before, ", "), node);
    if (!kernel.serial_reason.empty())
      text += fmt::format("  (a stream at a time: {})", kernel.serial_reason);
    text += '\n';
    for (const auto& branch : kernel.branches) {
      text += fmt::format("{:{}}one side:\n", "", 2 * depth + 2);
      describe_kernels(*branch, depth + 2, text);
    }
  }
}

}  // namespace

Plan::Plan(const Function& function, std::span<const TensorSpec> inputs, const PlanOptions& options)
    : device_(options.device) {
  const FlushDenormals flush;
  Program program = record(function, inputs, device_);
  check_cost(program, options.limits);
  for (size_t from_end = 1; from_end <= options.state; ++from_end) {
    if (program.values[program.outputs[program.outputs.size() - from_end]].spec() !=
        inputs[inputs.size() - from_end])
      throw Unrecordable("its state changes shape");
  }
  ports_ = optimize(program, options.state);
  if (!device_.is_cpu()) {
    footprint_ = program.packed_bytes + std::ssize(program.instructions) * kBytesPerKernel;
    on_device_ = std::make_shared<DevicePlan>(std::move(program), options.state);
    return;
  }
  const int64_t positions = count_positions(program);
  if (positions >= kMaxPositions) throw Unrecordable("its convolutions need too large tables");

  ConstantCopies constants;
  schedules_.push_back(std::make_shared<Schedule>(lower_program(program, 1, constants)));
  for (int64_t lanes = program.instructions.size() > kLongProgram ? kMaxTileLanes : 2;
       options.has_streams && lanes <= kMaxTileLanes &&
       lanes * schedules_[0]->arena_bytes <= kMaxTileBytes;
       lanes *= 2) {
    try {
      schedules_.push_back(std::make_shared<Schedule>(lower_program(program, lanes, constants)));
    } catch (const Unrecordable&) {
      break;  // use only the narrower tiles
    }
  }
  choose_tiles();

  // Tables of offsets and folded constants grow with the values, as the arena does.
  footprint_ = schedules_[0]->arena_bytes + program.packed_bytes;
  for (const auto& schedule : schedules_)
    footprint_ += footprint_of(*schedule) + positions * kBytesPerPosition;
  for (const auto& constant : constants) footprint_ += byte_size(constant.second);
}

// Finds the cheapest tiles to cover each number of streams, by dynamic programming. Twice the
// widest tile is enough to find the pattern.
void Plan::choose_tiles() {
  std::vector<double> min_cycles{0};
  first_tile_ = {schedules_[0].get()};
  for (int64_t streams = 1; streams <= 2 * kMaxTileLanes; ++streams) {
    min_cycles.push_back(std::numeric_limits<double>::infinity());
    first_tile_.push_back(first_tile_[0]);
    for (const auto& schedule : schedules_) {
      if (schedule->lanes >= 2 * streams) break;
      const double cycles = tile_cycles(*schedule, ports_) +
                            min_cycles[std::max<int64_t>(streams - schedule->lanes, 0)];
      // On a tie, the wider tile goes first.
      if (cycles > min_cycles.back() * (1 + 1e-9)) continue;
      min_cycles.back() = cycles;
      first_tile_.back() = schedule.get();
    }
  }
}

const Schedule& Plan::schedule_for(int64_t streams) const {
  return *first_tile_[std::min(streams, std::ssize(first_tile_) - 1)];
}

std::string Plan::describe() const {
  if (on_device_ != nullptr) return on_device_->describe();
  std::string text;
  for (const auto& schedule : schedules_) {
    text +=
        fmt::format("tile of {}: {} kernels, an arena of {} bytes, about {:.0f} cycles a stream\n",
                    schedule->lanes, schedule->kernels.size(), schedule->arena_bytes,
                    tile_cycles(*schedule, ports_) / static_cast<double>(schedule->lanes));
  }
  for (const Port& port : ports_.outputs) {
    if (port.shift)
      text += fmt::format("state {} is a ring buffer: a call writes {} of its {} elements\n",
                          port.spec, port.used, port.size);
  }
  text += fmt::format("the kernels for a tile of {}:\n", schedules_.back()->lanes);
  describe_kernels(*schedules_.back(), 1, text);
  return text;
}

}  // namespace nestrnn::internal::graph
