// Each source element of a chain of data-movement ops gets a number. Running the chain's ops on
// tensors of those numbers tells where each element of the result comes from.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "core/internal/graph_ops.h"
#include "graph/src/passes/passes.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::graph {
namespace {

// In elements. Larger values move about as fast by plain copies. State has a higher limit, since
// collapsing may let it stay in place. The budget for the whole program keeps the pass linear.
constexpr int64_t kMaxValueElements = 1 << 15;
constexpr int64_t kMaxStateElements = 1 << 21;
constexpr int64_t kBudget = 1 << 24;

class Collapser {
 public:
  Collapser(Program& program, std::span<const ValueId> state)
      : program_(program), values_(program.values.size()) {
    for (const ValueId value : state) values_[value].is_state = true;
  }

  void run() {
    choose_instructions();
    for (size_t i = 0; Instruction & instruction : program_.instructions) {
      if (is_followed_[i++]) follow(instruction);
    }
  }

 private:
  struct Facts {
    bool is_state = false;   // a state input, or moved from one
    bool is_joined = false;  // made by a followed copy, or a view of one or of state
    bool is_read = false;    // by anything that is not followed
    bool is_charged = false;
    int32_t readers = 0;  // followed readers that are still to come
    Tensor numbers{};     // int32, in its shape
    std::vector<std::string_view> nodes{};
  };

  // The inputs whose elements the instruction moves; none if it is not a data-movement op.
  std::vector<ValueId> moved_by(const Instruction& instruction) const {
    namespace p = primitive;
    const std::vector<ValueId>& in = instruction.inputs;
    if (instruction.is<p::Reshape, p::Transpose, p::Slice, p::Concat>()) return in;
    if (instruction.is<p::Gather>() && program_.is_constant(in[1])) return {in[0]};
    const auto* scatter = instruction.as<p::Scatter>();
    if (scatter != nullptr && !scatter->reduction && program_.is_constant(in[1]))
      return {in[0], in[2]};
    return {};
  }

  static bool copies(const Instruction& instruction) {
    return instruction.is<primitive::Concat, primitive::Gather, primitive::Scatter>();
  }

  // Chooses what to follow: the copies, the views that lead to them, and views of them or of state.
  void choose_instructions() {
    const std::vector<Instruction>& all = program_.instructions;
    std::vector<bool> fits(all.size());
    for (size_t i = 0; i < all.size(); ++i) fits[i] = charge_budget(all[i]);

    is_followed_.resize(all.size());
    for (const ValueId output : program_.outputs) values_[output].is_read = true;
    for (size_t i = all.size(); i-- > 0;) {
      is_followed_[i] = fits[i] && (values_[all[i].outputs[0]].is_joined ||
                                    values_[all[i].outputs[0]].readers > 0);
      for (const ValueId input : is_followed_[i] ? moved_by(all[i]) : all[i].inputs) {
        if (input == kNoValue) continue;
        values_[input].readers += is_followed_[i] ? 1 : 0;
        values_[input].is_read = values_[input].is_read || !is_followed_[i];
      }
    }
  }

  bool charge_budget(const Instruction& instruction) {
    const std::vector<ValueId> moved = moved_by(instruction);
    if (moved.empty()) return false;
    int64_t largest = program_.values[instruction.outputs[0]].size();
    int64_t cost = largest;
    bool is_state = false;
    bool is_joined = copies(instruction);
    for (const ValueId input : moved) {
      const int64_t size = program_.values[input].size();
      largest = std::max(largest, size);
      if (!values_[input].is_charged) cost += size;
      is_state = is_state || values_[input].is_state;
      is_joined = is_joined || values_[input].is_joined;
    }
    if (largest > (is_state ? kMaxStateElements : kMaxValueElements) || cost > budget_)
      return false;
    budget_ -= cost;
    for (const ValueId input : moved) values_[input].is_charged = true;
    values_[instruction.outputs[0]].is_charged = true;
    values_[instruction.outputs[0]].is_state = is_state;
    values_[instruction.outputs[0]].is_joined = is_joined || is_state;
    return true;
  }

  Tensor take_numbers(ValueId value) {
    Facts& facts = values_[value];
    if (!facts.numbers.defined()) {
      facts.numbers = Tensor::empty(program_.values[value].shape, DType::int32);
      const std::span<int32_t> numbers = facts.numbers.mutable_data<int32_t>();
      std::iota(numbers.begin(), numbers.end(), starts_.back());
      roots_.push_back(value);
      starts_.push_back(starts_.back() + static_cast<int32_t>(numbers.size()));
    }
    return --facts.readers == 0 ? std::move(facts.numbers) : facts.numbers;
  }

  Tensor apply(const Instruction& instruction, std::vector<Tensor> in) const {
    const Shape& shape = program_.values[instruction.outputs[0]].shape;
    const auto indices = [&] { return program_.values[instruction.inputs[1]].constant; };
    if (const auto* op = instruction.as<primitive::Transpose>()) return transpose(in[0], op->order);
    if (const auto* op = instruction.as<primitive::Slice>())
      return narrow(in[0], op->axis, op->begin, shape[op->axis], op->step);
    if (const auto* op = instruction.as<primitive::Concat>()) return concat(in, op->axis);
    if (const auto* op = instruction.as<primitive::Gather>())
      return gather(in[0], indices(), op->axis);
    if (instruction.is<primitive::Scatter>())
      return scatter(std::move(in[0]), indices(), in[1], {});
    return reshape(in[0], shape);
  }

  void follow(Instruction& instruction) {
    std::vector<Tensor> in;
    for (const ValueId input : moved_by(instruction)) {
      in.push_back(take_numbers(input));
      instruction.add_nodes(values_[input].nodes);
    }
    Facts& result = values_[instruction.outputs[0]];
    const Tensor numbers = apply(instruction, std::move(in));
    result.nodes = instruction.nodes;
    if (result.readers > 0) result.numbers = numbers;
    if (result.is_joined && result.is_read) assemble(instruction, numbers.contiguous());
  }

  void assemble(Instruction& instruction, const Tensor& numbers) const {
    Assemble operation;
    operation.sources.reserve(numbers.size());
    instruction.inputs.clear();
    std::unordered_map<size_t, int32_t> input_of;  // by root
    size_t root = 0;
    int32_t input = -1;
    for (const int32_t number : numbers.data<int32_t>()) {
      if (input < 0 || number < starts_[root] || number >= starts_[root + 1]) {
        root = std::ranges::upper_bound(starts_, number) - starts_.begin() - 1;
        const auto [entry, is_new] = input_of.emplace(root, instruction.inputs.size());
        if (is_new) instruction.inputs.push_back(roots_[root]);
        input = entry->second;
      }
      operation.sources.push_back({input, number - starts_[root]});
    }
    instruction.operation = std::move(operation);
  }

  Program& program_;
  std::vector<Facts> values_;
  std::vector<bool> is_followed_;
  int64_t budget_ = kBudget;
  // Root i has the numbers from starts_[i] to starts_[i + 1].
  std::vector<ValueId> roots_;
  std::vector<int32_t> starts_{0};
};

}  // namespace

void collapse_movement(Program& program, std::span<const ValueId> state) {
  Collapser(program, state).run();
}

}  // namespace nestrnn::internal::graph
