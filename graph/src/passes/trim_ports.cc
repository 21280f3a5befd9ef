#include <algorithm>
#include <map>

#include "graph/src/passes/passes.h"

namespace nestrnn::internal::graph {
namespace {

// Below this many elements, moving them all costs no more than keeping track of them.
constexpr int64_t kMinShiftedElements = 64;
// Loading up to this many unread elements is cheaper than starting another range.
constexpr int64_t kMaxGap = 8;

Port whole_port(const Program& program, ValueId id) {
  if (id == kNoValue) return {};
  const Value& value = program.values[id];
  Port port{.spec = value.spec(), .size = value.size(), .used = value.size()};
  if (port.size > 0) port.ranges = {{0, port.size}};
  return port;
}

void set_ranges(Port& port, const std::vector<bool>& is_used, int64_t largest_gap) {
  port.ranges.clear();
  for (int64_t i = 0; i < port.size; ++i) {
    if (!is_used[i]) continue;
    if (port.ranges.empty() ||
        i > port.ranges.back().begin + port.ranges.back().count + largest_gap)
      port.ranges.push_back({i, 0});
    port.ranges.back().count = i + 1 - port.ranges.back().begin;
  }
  port.used = 0;
  for (const Range& range : port.ranges) port.used += range.count;
}

// If `producer` mostly shifts the old state `before`, returns an instruction that computes only the
// other elements, and updates `port`.
std::optional<Instruction> split_off_shift(const Instruction& producer, ValueId before,
                                           Port& port) {
  const auto* assemble = producer.as<Assemble>();
  if (assemble == nullptr) return std::nullopt;
  const std::vector<Assemble::Source>& sources = assemble->sources;
  std::map<int64_t, int64_t> counts;  // by shift
  for (int64_t i = 0, run = 1; i < port.size; i += std::exchange(run, 1)) {
    while (i + run < port.size && sources[i + run].input == sources[i].input &&
           sources[i + run].index == sources[i].index + run)
      ++run;
    if (producer.inputs[sources[i].input] == before) counts[sources[i].index - i] += run;
  }
  const auto commonest =
      std::ranges::max_element(counts, {}, [](auto entry) { return entry.second; });
  if (commonest == counts.end() || commonest->second < std::max(kMinShiftedElements, port.size / 4))
    return std::nullopt;

  Assemble rest;
  std::vector<bool> is_new(port.size);
  for (int64_t i = 0; i < port.size; ++i) {
    is_new[i] =
        producer.inputs[sources[i].input] != before || sources[i].index - i != commonest->first;
    if (is_new[i]) rest.sources.push_back(sources[i]);
  }
  set_ranges(port, is_new, 0);
  port.shift = commonest->first;
  return Instruction{std::move(rest), producer.inputs, {}, producer.nodes};
}

void keep_shifted_state(Program& program, Ports& ports, size_t state) {
  const std::vector<int32_t> producers = program.producers();
  for (size_t from_end = 1; from_end <= state; ++from_end) {
    ValueId& after = *(program.outputs.end() - static_cast<int64_t>(from_end));
    Port& port = ports.outputs[ports.outputs.size() - from_end];
    if (producers[after] < 0) continue;
    std::optional<Instruction> rest =
        split_off_shift(program.instructions[producers[after]],
                        program.inputs[ports.inputs.size() - from_end], port);
    if (!rest) continue;
    after = program.add_value(port.spec.dtype(), {port.used});
    if (port.used == 0) program.values[after].constant = Tensor::empty({0}, port.spec.dtype());
    rest->outputs = {after};
    program.instructions.push_back(*std::move(rest));
  }
}

// Calls `visit(value, index)` for each element that an Assemble reads.
template <class Visit>
void for_each_source(Program& program, const Visit& visit) {
  for (Instruction& instruction : program.instructions) {
    auto* assemble = std::get_if<Assemble>(&instruction.operation);
    if (assemble == nullptr) continue;
    for (auto& [input, index] : assemble->sources) visit(instruction.inputs[input], index);
  }
}

void load_only_what_is_read(Program& program, Ports& ports) {
  std::vector<int32_t> other_uses = program.use_counts();
  // An input that nothing reads may be of any size, so it must not get the tables below.
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const ValueId id = program.inputs[i];
    if (id == kNoValue || other_uses[id] > 0) continue;
    ports.inputs[i].ranges.clear();
    ports.inputs[i].used = 0;
    program.values[id].shape = {0};
  }
  for (const Instruction& instruction : program.instructions) {
    if (!instruction.is<Assemble>()) continue;
    for (const ValueId input : instruction.inputs) --other_uses[input];
  }
  // The inputs are the first values.
  std::vector<std::vector<bool>> is_read(program.inputs.size());
  const auto is_trimmed = [&](ValueId id) {
    return id < std::ssize(is_read) && !is_read[id].empty();
  };
  for (const ValueId id : program.inputs) {
    if (id != kNoValue && other_uses[id] == 0) is_read[id].resize(program.values[id].size());
  }
  for_each_source(program, [&](ValueId id, int32_t index) {
    if (is_trimmed(id)) is_read[id][index] = true;
  });

  std::vector<std::vector<int32_t>> new_index(is_read.size());
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const ValueId id = program.inputs[i];
    if (id == kNoValue || !is_trimmed(id)) continue;
    Port& port = ports.inputs[i];
    set_ranges(port, is_read[id], kMaxGap);
    new_index[id].resize(port.size);
    for (int32_t next = 0; const auto [begin, count] : port.ranges) {
      for (int64_t index = begin; index < begin + count; ++index) new_index[id][index] = next++;
    }
    program.values[id].shape = {port.used};
  }
  for_each_source(program, [&](ValueId id, int32_t& index) {
    if (is_trimmed(id)) index = new_index[id][index];
  });
}

}  // namespace

Ports whole_ports(const Program& program) {
  Ports ports;
  for (const ValueId id : program.inputs) ports.inputs.push_back(whole_port(program, id));
  for (const ValueId id : program.outputs) ports.outputs.push_back(whole_port(program, id));
  return ports;
}

Ports trim_ports(Program& program, size_t state) {
  Ports ports = whole_ports(program);
  keep_shifted_state(program, ports, state);
  eliminate_dead_code(program);
  load_only_what_is_read(program, ports);
  return ports;
}

}  // namespace nestrnn::internal::graph
