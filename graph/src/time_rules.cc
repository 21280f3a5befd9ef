#include "graph/internal/time_rules.h"

#include <algorithm>

#include "core/internal/backend.h"
#include "core/internal/row_ops.h"
#include "graph/src/recorder.h"
#include "graph/src/rows.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::graph {
namespace {

namespace p = primitive;
using Kind = TimeFact::Kind;

const TimeFact kSummary{Kind::summary};

// A view of `x` with each broadcast axis shrunk to size 1.
Tensor unbroadcast(Tensor x) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.strides()[axis] == 0 && x.shape(axis) > 1) x = narrow(x, axis, 0, 1);
  }
  return x;
}

TimeFact with_time_axis(TimeFact fact, int axis) {
  fact.axis = axis;
  return fact;
}

void follow_program(const Program& program, size_t first, std::vector<TimeFact>& facts,
                    TimeEffects& effects);

// The rules for one instruction that reads a sequence. Each gives the fact of its result.
class Rules {
 public:
  Rules(const Program& program, const Instruction& instruction, std::vector<TimeFact>& facts,
        TimeEffects& effects)
      : program_(program), instruction_(instruction), facts_(facts), effects_(effects) {}

  TimeFact operator()(const p::Unary&) { return fact(0); }
  TimeFact operator()(const p::Cast&) { return fact(0); }
  TimeFact operator()(const p::Binary&) { return broadcast_inputs(); }
  TimeFact operator()(const p::Select&) { return broadcast_inputs(); }
  TimeFact operator()(const p::Broadcast&) { return broadcast_inputs(); }

  TimeFact operator()(const p::Transpose& op) {
    return with_time_axis(
        fact(0), static_cast<int>(std::ranges::find(op.order, fact(0).axis) - op.order.begin()));
  }

  // Time keeps its position in row-major order: after the same number of outer elements. Later axes
  // may merge into it, or split off from it as frames.
  TimeFact operator()(const p::Reshape&) {
    TimeFact time = fact(0);
    const int64_t before = split_at(shape(0), time.axis).outer * time.outer;
    const int64_t steps = shape(0)[time.axis] / time.outer;
    int64_t outer = 1;
    std::vector<int> units;
    for (int axis = 0; axis < result().rank(); outer *= result()[axis++]) {
      if (outer == before && result()[axis] == 1) units.push_back(axis);
      if (steps == 1 || outer * result()[axis] <= before) continue;
      if (before % outer != 0 || outer * result()[axis] % before != 0) break;
      time.outer = before / outer;
      time.rate = time.rate * Ratio(result()[axis] / time.outer, steps);
      return with_time_axis(time, axis);
    }
    if (steps > 1) return refuse("mixes the time axis with others");
    time.outer = 1;
    return with_time_axis(time, units.size() == 1 ? units[0] : TimeFact::kAnyUnitAxis);
  }

  TimeFact operator()(const p::Slice& op) {
    return op.axis == fact(0).axis ? cut({op.begin, result()[op.axis], op.step}) : fact(0);
  }

  TimeFact operator()(const p::Concat& op) {
    const auto is_along = [&](ValueId id) {
      return facts_[id].is_sequence() && facts_[id].axis == op.axis;
    };
    return std::ranges::any_of(instruction_.inputs, is_along) ? refuse("joins sequences along time")
                                                              : broadcast_inputs();
  }

  TimeFact operator()(const p::Gather& op) {
    if (!fact(0).is_sequence()) return with_time_axis(fact(1), op.axis + fact(1).axis);
    if (fact(1).is_sequence()) return refuse("indexes one sequence by another");
    const int axis = fact(0).axis;
    if (axis != op.axis)
      return with_time_axis(fact(0), axis < op.axis ? axis : axis + shape(1).rank() - 1);
    const Tensor& index = value(1).constant;
    if (!index.defined() || index.size() != 1)
      return refuse("reorders the steps, or picks them by the data");
    return cut({cast(index, DType::int64).item<int64_t>(), 1, 1});
  }

  // A loop that writes its step into a sequence.
  TimeFact operator()(const p::Scatter&) {
    const Tensor& indices = value(1).constant;
    if (!fact(0).is_sequence() || fact(2).is_sequence() || !indices.defined() || fact(0).outer > 1)
      return refuse("scatters along a sequence");
    const auto [outer, steps, inner] = split_at(shape(0), fact(0).axis);
    const int64_t block = value(2).size() / indices.size();
    const Tensor written = mod(indices * block / inner, steps);
    const auto step = reduce_min(written).item<int64_t>();
    if (inner % block != 0 || reduce_max(written).item<int64_t>() != step)
      return refuse("writes several steps at once");
    cut({step, 1, 1});
    TimeFact time = fact(0);
    time.is_uniform = false;
    return time;
  }

  TimeFact operator()(const p::Reduce& op) {
    return refuse_if(fact(0).axis >= op.first && fact(0).axis <= op.last,
                     "is a reduction over all the steps");
  }
  TimeFact operator()(const p::TopK&) { return refuse_if(is_last_axis(), "sorts all the steps"); }
  TimeFact operator()(const p::Linear&) {
    return refuse_if(is_last_axis(), "multiplies all the steps together");
  }
  TimeFact operator()(const p::CumSum& op) {
    return refuse_if(fact(0).axis == op.axis, kInSubgraph);
  }
  TimeFact operator()(const p::Dft& op) {
    return refuse_if(fact(0).axis == op.axis || is_last_axis(),
                     "is a Fourier transform of all the steps");
  }
  TimeFact operator()(const p::Convolution& op) { return windows(op.windows); }
  TimeFact operator()(const p::MaxPool& op) { return windows(op.windows); }

  TimeFact operator()(const p::MatMul&) {
    for (const size_t side : {0, 1}) {
      const int from_end = fact(side).axis - shape(side).rank();
      if (!fact(side).is_sequence() || from_end < -2) continue;
      if (from_end != (side == 0 ? -2 : -1) || fact(1 - side).is_sequence())
        return refuse("multiplies steps with other steps, as attention does");
      return with_time_axis(fact(side), result().rank() + from_end);
    }
    return broadcast_inputs();
  }

  TimeFact operator()(const Recurrent&) {
    if (!fact(0).is_sequence()) return refuse("takes its first state from the steps");
    if (fact(0).axis != 1) {
      if (fact(0).axis == 0) effects_.scans.push_back(instruction_.nodes[0]);
      return refuse(kInSubgraph);
    }
    for (const ValueId state : std::span(instruction_.outputs).subspan(1))
      facts_[state] = with_time_axis(fact(0), 0);
    return fact(0);
  }

  TimeFact operator()(const Branch& branch) {
    if (fact(0).is_sequence()) return refuse("branches on the steps");
    std::vector<TimeFact> results;
    for (const Branch::Side& side : branch.sides) {
      if (side.program == nullptr) continue;
      std::vector<TimeFact> inner(side.program->values.size());
      for (size_t i = 1; const ValueId input : side.program->inputs) inner[input] = fact(i++);
      follow_program(*side.program, 0, inner, effects_);
      std::vector<TimeFact> own;
      for (const ValueId output : side.program->outputs) own.push_back(inner[output]);
      if (!results.empty() && own != results)
        return refuse("has branches that treat time differently");
      results = own;
    }
    for (size_t i = 0; const ValueId output : instruction_.outputs) facts_[output] = results[i++];
    return results.empty() ? kSummary : results[0];
  }

  TimeFact operator()(const Region& region) {
    return refuse("can't be followed: " + region.reason);
  }
  // Only passes make Map and Assemble, and they run after the time rules.
  TimeFact operator()(const Map&) { return refuse("is fused"); }
  TimeFact operator()(const Assemble&) { return refuse("is fused"); }

  TimeFact refuse(std::string_view reason) {
    if (effects_.refusal.empty()) effects_.refusal = reason;
    return kSummary;
  }

 private:
  static constexpr std::string_view kInSubgraph = "has state along time inside a subgraph";

  const Value& value(size_t input) const { return program_.values[instruction_.inputs[input]]; }
  const Shape& shape(size_t input) const { return value(input).shape; }
  const Shape& result() const { return program_.values[instruction_.outputs[0]].shape; }
  TimeFact fact(size_t input) const { return facts_[instruction_.inputs[input]]; }
  bool is_last_axis() const { return fact(0).axis == shape(0).rank() - 1; }

  TimeFact refuse_if(bool is_refused, std::string_view reason) {
    return is_refused ? refuse(reason) : fact(0);
  }

  TimeFact cut(TimeEffects::Cut cut) {
    if (fact(0).outer > 1) return refuse("cuts an axis in which time is merged with another");
    effects_.cuts.push_back(cut);
    return kSummary;
  }

  TimeFact windows(const Windows& windows) {
    const int axis = fact(0).axis;
    if (axis < 2) return refuse_if(axis == 1, "takes the steps as channels");
    const WindowAxis& window = windows[axis - 2];
    return refuse_if(window.taps > 1 || window.stride > 1 || result()[axis] != shape(0)[axis],
                     kInSubgraph);
  }

  // For inputs that broadcast together: the sequences must agree, and the other inputs must be the
  // same at each step.
  TimeFact broadcast_inputs() {
    TimeFact time;
    for (size_t i = 0; i < instruction_.inputs.size(); ++i) {
      if (!fact(i).is_sequence()) continue;
      const TimeFact own =
          with_time_axis(fact(i), fact(i).axis + result().rank() - shape(i).rank());
      const bool is_free = !time.is_sequence() || time.is_uniform || own.is_uniform;
      if (shape(i)[fact(i).axis] != result()[own.axis] ||
          (time.is_sequence() && own.axis != time.axis) || (!is_free && own != time))
        return refuse("pairs steps with other steps");
      if (!time.is_sequence() || time.is_uniform) time = own;
    }
    for (size_t i = 0; i < instruction_.inputs.size(); ++i) {
      const int axis = time.axis - result().rank() + shape(i).rank();
      if (fact(i).is_sequence() || axis < 0 || shape(i)[axis] == 1 || value(i).size() == 0)
        continue;
      const Tensor& constant = value(i).constant;
      if (!constant.defined() ||
          !reduce_all(equal(unbroadcast(constant), narrow(unbroadcast(constant), axis, 0, 1)))
               .item<bool>())
        return refuse("uses a table with an entry for each position");
    }
    return time;
  }

  const Program& program_;
  const Instruction& instruction_;
  std::vector<TimeFact>& facts_;
  TimeEffects& effects_;
};

void follow_instruction(const Program& program, const Instruction& instruction,
                        std::vector<TimeFact>& facts, TimeEffects& effects) {
  TimeFact sequence;
  bool has_summary = false;
  for (const ValueId input : instruction.inputs) {
    if (input == kNoValue) continue;
    if (program.is_constant(input))
      effects.constants.push_back(unbroadcast(program.values[input].constant));
    has_summary = has_summary || facts[input].kind == Kind::summary;
    if (facts[input].is_sequence() && sequence.axis != TimeFact::kAnyUnitAxis)
      sequence = facts[input];
  }
  const bool has_axis = sequence.is_sequence() && sequence.axis != TimeFact::kAnyUnitAxis;
  for (const ValueId output : instruction.outputs)
    facts[output] = has_axis || (has_summary && !sequence.is_sequence()) ? kSummary : sequence;
  if (sequence.is_sequence() && !has_axis && instruction.is<Recurrent>() &&
      facts[instruction.inputs[0]].is_sequence() &&
      program.values[instruction.inputs[0]].shape[0] == 1)
    effects.scans.push_back(instruction.nodes[0]);
  if (!has_axis) return;

  Rules rules(program, instruction, facts, effects);
  const TimeFact first = has_summary && !instruction.is<p::Scatter>()
                             ? rules.refuse("gives each step a value that needs later steps")
                             : std::visit(rules, instruction.operation);
  if (!instruction.outputs.empty()) facts[instruction.outputs[0]] = first;
}

void follow_program(const Program& program, size_t first, std::vector<TimeFact>& facts,
                    TimeEffects& effects) {
  for (const Instruction& instruction : std::span(program.instructions).subspan(first))
    follow_instruction(program, instruction, facts, effects);
}

}  // namespace

bool rows_are_independent(const Program& batch) {
  const TimeFact rows{Kind::sequence};
  std::vector<TimeFact> facts(batch.values.size());
  for (const ValueId input : batch.inputs) {
    if (!batch.is_constant(input)) facts[input] = rows;
  }
  TimeEffects effects;
  follow_program(batch, 0, facts, effects);
  // A fractional rate means that parts of several rows were put into one frame.
  return effects.refusal.empty() && effects.cuts.empty() &&
         std::ranges::all_of(facts, [](const TimeFact& fact) { return fact.rate.is_whole(); }) &&
         std::ranges::all_of(batch.outputs, [&](ValueId output) {
           return batch.is_constant(output) || facts[output] == rows;
         });
}

TimeTracer::TimeTracer() : recorder_(std::make_shared<Recorder>()) {}
TimeTracer::~TimeTracer() { recorder_->end(); }

Tensor TimeTracer::placeholder(const TensorSpec& spec, const TimeFact& fact) {
  Tensor tensor = recorder_->add_input(spec);
  facts_.resize(recorder_->program().values.size());
  if (tensor.size() > 0) facts_.back() = fact;
  return tensor;
}

TimeEffects TimeTracer::follow() {
  const Program& program = recorder_->program();
  facts_.resize(program.values.size());
  TimeEffects effects;
  follow_program(program, std::exchange(followed_, program.instructions.size()), facts_, effects);
  return effects;
}

TimeFact TimeTracer::fact(const Tensor& tensor) const {
  const Transform::Tracer* tracer = recorder_->own(tensor);
  return tracer != nullptr && tracer->slot < std::ssize(facts_) ? facts_[tracer->slot] : TimeFact();
}

}  // namespace nestrnn::internal::graph
