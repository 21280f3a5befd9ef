// Nodes that work on each step alone, and those that compute with the length.
#include <algorithm>
#include <cmath>

#include "io/src/onnx/time/walk.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

using Kind = TimeFact::Kind;

constexpr auto kUsesLength = "uses the length of the whole sequence, which no chunk knows";

double number_in(const Tensor& x) { return cast(x, DType::float64).item<double>(); }

// A Range over the steps becomes a counter.
void rewrite_range(Walk& walk) {
  walk.evaluate(walk.short_trace);
  const double long_count =
      std::ceil((number_in(walk.input(1, walk.long_trace).tensor) - number_in(walk.input(0))) /
                number_in(walk.input(2)));
  const int64_t count = walk.output(0, walk.short_trace).tensor.size();
  const bool grows = long_count > static_cast<double>(count) && long_count < 1 << 30;  // and no NaN
  if (walk.varies(0) || walk.varies(2) || count == 0 || !grows)
    throw NotStreamable("counts positions that are not those of the steps");
  const Ratio rate(static_cast<int64_t>(long_count) - count,
                   walk.long_trace.steps - walk.short_trace.steps);
  if (rate.den > walk.short_trace.steps) throw NotStreamable("counts positions up to a bound");
  const NodeProto& range = walk.original();
  walk.rewriter.detach(walk.step().node, 0);
  walk.rewriter.define(range.outputs[0],
                       walk.rewriter.positions(range.inputs[0], range.inputs[2], rate));
  walk.set_output(0, {Kind::sequence, 0, 1, rate}, {}, true);
}

// A value that is repeated once for each step becomes a sequence.
void rewrite_repeat(Walk& walk) {
  walk.evaluate_both();
  const Shape& shape = walk.output(0, walk.short_trace).tensor.shape();
  const Shape& longer = walk.output(0, walk.long_trace).tensor.shape();
  const auto axis = static_cast<int>(std::ranges::mismatch(shape, longer).in1 - shape.begin());
  if (axis == shape.rank() || shape.rank() != longer.rank()) return;
  const int own = axis - shape.rank() + walk.input(0).rank();
  const bool has_data = walk.original().op != "ConstantOfShape";
  if (has_data && walk.fact(0).kind == Kind::summary)
    throw NotStreamable("gives each step a value that needs later steps");
  if (longer[axis] < shape[axis] ||
      (has_data && (walk.varies(0) || (own >= 0 && walk.input(0).shape(own) != 1))))
    throw NotStreamable(kUsesLength);
  walk.set_output(
      0, {Kind::sequence, axis, 1,
          Ratio(longer[axis] - shape[axis], walk.long_trace.steps - walk.short_trace.steps), true});
}

// Rounding a function of the length gives the same result in chunks only if the value grows by
// whole numbers, which constrains the chunk size.
void check_rounding(Walk& walk) {
  const std::string& op = walk.original().op;
  const bool divides = op == "Mod" || (op == "Div" && is_integer(walk.input(0).dtype()));
  const bool rounds = op == "Floor" || op == "Ceil" || op == "Round" ||
                      (op == "Cast" && walk.wants(0) && is_floating(walk.input(0).dtype()) &&
                       is_integer(walk.output(0, walk.short_trace).tensor.dtype()));
  if ((!divides && !rounds) || !walk.varies(0) || walk.varies(1)) return;
  Tensor growth = cast(walk.input(0, walk.long_trace).tensor, DType::float64) -
                  cast(walk.input(0), DType::float64);
  if (divides) growth = growth / cast(walk.input(1), DType::float64);
  for (const double grown : growth.to_vector<double>()) {
    if (!(std::abs(grown) < 1 << 30)) continue;
    if (std::abs(grown - std::round(grown)) > 1e-9) {
      walk.analysis.is_too_short = true;
      throw NotStreamable(kUsesLength);
    }
    walk.need_multiple_of(
        Ratio(std::llround(grown), walk.long_trace.steps - walk.short_trace.steps).den);
  }
}

// TopK, GatherElements and ScatterElements work along one axis, but through flat indices that the
// primitives' rules can't follow.
bool rewrite_indexed(Walk& walk) {
  const NodeProto& node = walk.original();
  if (node.op != "TopK" && node.op != "GatherElements" && node.op != "ScatterElements")
    return false;
  const TimeFact time = walk.fact(0);
  const int axis =
      checked_axis(node.attribute_or<int64_t>("axis", node.op == "TopK" ? -1 : 0).value_or(0),
                   walk.input(0).rank());
  if (!time.is_sequence() || time.axis == axis || walk.varies(1)) return false;
  for (size_t i = 1; i < node.inputs.size() && node.op != "TopK"; ++i) {
    if (walk.fact(i) != time) return false;
  }
  walk.evaluate_both();
  const Lag lag = walk.align(walk.step().reads);
  for (const size_t i : {0, 1}) walk.set_output(i, time, lag);
  return true;
}

}  // namespace

bool rewrite_range_or_repeat(Walk& walk) {
  const std::string& op = walk.original().op;
  const auto varies = [&](int slot) { return walk.varies_at(slot); };
  if (std::ranges::none_of(walk.step().reads, varies) || walk.reads_sequence()) return false;
  if (op == "Range") {
    rewrite_range(walk);
    return true;
  }
  if (op != "ConstantOfShape" && op != "Expand" && op != "Tile") return false;
  rewrite_repeat(walk);
  return true;
}

void rewrite_pointwise(Walk& walk) {
  if (rewrite_indexed(walk)) return;
  const graph::TimeEffects effects = walk.evaluate(walk.short_trace);
  walk.analysis.scans.insert(walk.analysis.scans.end(), effects.scans.begin(), effects.scans.end());
  if (!effects.refusal.empty()) throw NotStreamable(effects.refusal);
  if (!effects.scans.empty()) throw NotStreamable("has state along time inside a subgraph");
  const graph::TimeEffects long_effects =
      walk.has_long_trace() ? walk.evaluate(walk.long_trace) : effects;
  const std::string& op = walk.original().op;
  if (effects.cuts.size() == 1 && long_effects.cuts.size() == 1 &&
      (op == "Slice" || op == "Gather"))
    return rewrite_cut(walk, effects.cuts[0], long_effects.cuts[0]);
  if (!effects.cuts.empty() || !long_effects.cuts.empty())
    throw NotStreamable("cuts the steps in a way that chunks can't follow");
  if (!std::ranges::equal(effects.constants, long_effects.constants, have_same_bits))
    throw NotStreamable(kUsesLength);
  check_rounding(walk);

  std::optional<Lag> lag;
  for (size_t i = 0; i < walk.step().outputs.size(); ++i) {
    if (!walk.wants(i)) continue;
    const TimeFact fact = walk.short_trace.tracer.fact(walk.output(i, walk.short_trace).tensor);
    if (!fact.is_sequence()) continue;
    if (!lag)
      lag = op == "CastLike" ? walk.align({walk.step().inputs[0].slot})
                             : walk.align(walk.step().reads);
    walk.set_output(i, fact, *lag);
    // Frames must start where they do in the whole sequence.
    if (!(lag->delay * fact.rate).is_whole() || !(lag->overlap * fact.rate).is_whole())
      throw NotStreamable("makes frames that a delay would cut in two");
  }
}

}  // namespace nestrnn::internal::onnx
