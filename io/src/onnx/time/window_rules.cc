// Windows over time, padding and shifts, which become delay lines.
#include <algorithm>
#include <limits>

#include "io/src/onnx/operators/geometry.h"
#include "io/src/onnx/time/walk.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

using Cut = graph::TimeEffects::Cut;

std::vector<int64_t> int64_values(const Tensor& x) {
  return cast(x, DType::int64).to_vector<int64_t>();
}

// The integers of the input, or else of the attribute that early opsets have instead. Empty if
// there is neither.
std::vector<int64_t> setting(const Walk& walk, std::string_view name, size_t input) {
  if (walk.input(input).defined()) return int64_values(walk.input(input));
  return walk.original()
      .attribute_or(name, std::vector<int64_t>())
      .value_or(std::vector<int64_t>());
}

void set_setting(Walk& walk, const std::string& name, size_t input,
                 const std::vector<int64_t>& values) {
  walk.rewriter.log_numbers(values);
  if (walk.input(input).defined()) {
    const std::string constant =
        walk.rewriter.constant(Tensor::of<int64_t>(values, {std::ssize(values)}));
    walk.node().inputs[input] = constant;
  } else if (walk.original().attributes.contains(name)) {
    walk.node().attributes[name] = values;
  }
}

// The index of the first input's `axis` in `axes`, or -1 if it is absent. An empty list means all
// axes.
int64_t index_in(const Walk& walk, const std::vector<int64_t>& axes, int axis) {
  const auto is_it = [&](int64_t given) {
    return checked_axis(given, walk.input(0).rank()) == axis;
  };
  const auto found = std::ranges::find_if(axes, is_it);
  if (axes.empty()) return axis;
  return found == axes.end() ? -1 : found - axes.begin();
}

// Detaches the node's output and returns it as a sequence like x, so that more nodes can follow.
// `finish` gives their result the output's name.
Sequence after_node(Walk& walk, Sequence x) {
  x.name = walk.rewriter.detach(walk.step().node, 0);
  x.spec = spec_of(walk.output(0, walk.short_trace).tensor);
  return x;
}

void finish(Walk& walk, const Sequence& y) {
  walk.rewriter.define(walk.original().outputs[0], y.name);
  TimeFact fact = y.fact;
  fact.is_uniform = false;
  walk.set_output(0, fact, y.lag);
}

Sequence padded(Rewriter& rewriter, Sequence x, int64_t before, int64_t after, const Tensor& fill) {
  if (before > 0 || after > 0) x = rewriter.masked(std::move(x), fill, after > 0);
  x = rewriter.with_history(std::move(x), before, true, fill);
  x.extra += after;
  return x;
}

// Drops the first `front` and the last `back` elements of the whole sequence. Leading elements that
// can't be cropped from the overlap still arrive, and so delay the rest.
Sequence trimmed(Rewriter& rewriter, Sequence x, int64_t front, int64_t back) {
  const int64_t dropped = std::min(front, x.overlap());
  x = rewriter.cropped(x, dropped, std::min(back, x.overlap() - dropped));
  x.lag.delay = x.lag.delay + Ratio(front) / x.fact.rate;
  x.extra -= front + back;
  return x;
}

// Gives x the history that sliding windows need, so that each chunk starts where a window does.
// Returns the new x, and a sequence with the fact and lag of the windows' output.
std::pair<Sequence, Sequence> prepare_windows(Walk& walk, Sequence x, int64_t span,
                                              int64_t stride) {
  if (x.fact.outer > 1)
    throw NotStreamable("slides over an axis in which time is merged with another");
  int64_t history = std::max<int64_t>(span - stride - x.overlap(), 0);
  history += floor_mod(-(x.delay() + history), stride);
  x = walk.rewriter.with_history(std::move(x), history);
  Sequence y = x;
  y.fact.rate = x.fact.rate / stride;
  y.fact.is_uniform = false;
  y.lag.overlap = Ratio((x.overlap() - span + stride) / stride) / y.fact.rate;
  walk.need_multiple_of(y.fact.rate.den);
  return {x, y};
}

// The mask of the elements of `padded` that count towards an average. The elements of `given` start
// `window.before` into `padded`.
std::string average_pool_mask(Walk& walk, Sequence padded, const Sequence& given,
                              const Geometry::Axis& window) {
  const bool counts_padding = walk.original().attribute_or<int64_t>("count_include_pad", 0) != 0;
  if (!counts_padding)
    padded.lag.delay = padded.lag.delay + Ratio(window.before) / padded.fact.rate;
  padded.extra = given.extra + (counts_padding ? window.before + window.after : 0);
  return walk.rewriter.live(padded)[1];
}

void rewrite_conv_or_pool(Walk& walk, int axis, const Geometry::Axis& window) {
  const Tensor& input = walk.input(0);
  const NodeProto& node = walk.original();
  const int64_t after = std::max<int64_t>(window.reach() - window.before - input.shape(axis), 0);
  const double lowest = node.op == "MaxPool" ? -std::numeric_limits<double>::infinity() : 0;
  const Sequence given = walk.sequence(0, axis);
  const auto [x, y] = prepare_windows(
      walk,
      padded(walk.rewriter, given, window.before, after, cast(full({}, lowest), input.dtype())),
      window.span(), window.stride);
  const bool counts_all = node.attribute_or<int64_t>("count_include_pad", 0) != 0
                              ? after <= window.after
                              : window.before + after == 0;
  if (node.op == "AveragePool" && !counts_all) {
    const std::string live = average_pool_mask(walk, x, given, window);
    walk.node().inputs = {x.name, live};
  }
  walk.node().inputs[0] = x.name;
  walk.node().attributes[std::string(Geometry::kStreamedPads)] =
      std::vector<int64_t>{axis - 2, 0, 0};
  walk.set_output(0, y.fact, y.lag);
}

// Each chunk keeps only the outputs that no later input adds to.
void rewrite_conv_transpose(Walk& walk, int axis, const WindowAxis& window) {
  const Tensor zero = zeros({}, walk.input(0).dtype());
  const Sequence given = walk.rewriter.masked(walk.sequence(0, axis), zero, true);
  const int64_t history = ceil_div(window.span(), window.stride) - 1;
  const std::string x = walk.rewriter.with_history(given, history).name;
  const std::vector<int64_t> pads{axis - 2, history * window.stride, window.span() - window.stride};
  walk.node().inputs[0] = x;
  walk.node().attributes[std::string(Geometry::kStreamedPads)] = pads;
  TimeFact fact = given.fact;
  fact.rate = fact.rate * window.stride;
  fact.is_uniform = false;
  if (fact.outer > 1)
    throw NotStreamable("slides over an axis in which time is merged with another");
  walk.set_output(0, fact, {given.lag.delay + Ratio(window.before) / fact.rate, given.lag.overlap});
}

// The value that all the elements of x share, or None.
Tensor uniform_value(const Tensor& x) {
  const Tensor first = slice(reshape(x, {x.size()}), 0, 0, 1);
  return reduce_all(equal(x, first)).item<bool>() ? reshape(first, {}) : Tensor();
}

// For a cut that takes the last few steps. Each chunk gives its own last steps.
void take_last_steps(Walk& walk, const Cut& cut) {
  Rewriter& rewriter = walk.rewriter;
  const Sequence x = walk.sequence(0);
  const int64_t length = walk.input(0).shape(x.fact.axis);
  const int64_t count = length - cut.begin;
  const int64_t surplus = -x.pending();  // at the end of each chunk, and not in the whole
  const int64_t min_chunk =
      x.overlap() + (walk.has_long_trace() ? 1 : x.elements(walk.short_trace.steps));
  const bool holds = x.pending() > 0 || rewriter.flushes();
  if (cut.step != 1 || count + std::max<int64_t>(surplus, 0) > min_chunk ||
      (holds && (count > 1 || surplus > 0)))
    throw NotStreamable("picks steps that the last chunk may not hold");
  walk.need_flush_for(x);

  std::string picked;
  if (holds) {
    const std::string live = rewriter.live(x)[1];
    Shape shape = x.spec.shape();
    shape[x.fact.axis] = 1;
    const std::string state = rewriter.add_state("last", TensorSpec(shape, x.spec.dtype()));
    rewriter.set_next(
        picked = rewriter.add("nestrnn.Hold", {x.name, live, state}, {{"axis", x.fact.axis}})[0]);
  } else {
    picked = rewriter.add(
        "nestrnn.Crop", {x.name},
        {{"axis", x.fact.axis}, {"back", surplus + count - cut.count}, {"last", cut.count}})[0];
  }
  walk.node().inputs[0] = picked;
  walk.set_output(0, {TimeFact::Kind::summary});
}

// Makes a Slice keep the whole time axis, and slice only its other axes.
void keep_all_steps(Walk& walk) {
  std::vector<int64_t> starts = setting(walk, "starts", 1);
  std::vector<int64_t> ends = setting(walk, "ends", 2);
  std::vector<int64_t> steps = setting(walk, "steps", 4);
  const int64_t index = index_in(walk, setting(walk, "axes", 3), walk.fact(0).axis);
  starts[index] = 0;
  ends[index] = std::numeric_limits<int64_t>::max();
  if (!steps.empty()) steps[index] = 1;
  set_setting(walk, "starts", 1, starts);
  set_setting(walk, "ends", 2, ends);
  set_setting(walk, "steps", 4, steps);
}

}  // namespace

bool rewrite_window(Walk& walk) {
  const NodeProto& node = walk.original();
  const bool is_pool = node.op == "MaxPool" || node.op == "AveragePool" || node.op == "LpPool";
  if ((node.op != "Conv" && node.op != "ConvTranspose" && !is_pool) || !walk.fact(0).is_sequence())
    return false;
  for (const size_t i : {1, 2}) {
    if (!walk.is_fixed(i)) throw NotStreamable("takes its weights from the steps");
  }
  walk.evaluate_both();
  SharedWeights none;
  Node attributes(node, {}, walk.opset(), {}, none, nullptr);
  const Geometry geometry(attributes);
  const Shape& shape = walk.input(0).shape();
  const Geometry::Axes windows =
      is_pool ? geometry.windows_for(shape) : geometry.windows_for(shape, walk.input(1).shape());
  if (walk.fact(0).axis == 1 && !is_pool) throw NotStreamable("takes the steps as channels");

  for (int axis = 2; axis < shape.rank(); ++axis) {
    const Geometry::Axis& window = windows[axis - 2];
    const bool is_causal = window.before > 0 && window.reach() == window.before + shape[axis];
    const bool is_pointwise = window.taps == 1 && window.stride == 1 &&
                              window.outputs == shape[axis] && window.before == 0;
    if (!walk.runs_along(0, axis) || is_pointwise || (walk.fact(0).axis != axis && !is_causal))
      continue;
    ++walk.analysis.windows;
    if (walk.wants(1)) throw NotStreamable("gives positions along time");
    node.op == "ConvTranspose" ? rewrite_conv_transpose(walk, axis, window)
                               : rewrite_conv_or_pool(walk, axis, window);
    return true;
  }
  if (walk.wants(1)) throw NotStreamable("gives positions that count the steps");
  walk.set_output(0, walk.fact(0), walk.align(walk.step().reads));
  return true;
}

bool rewrite_stft(Walk& walk) {
  if (walk.original().op != "STFT" || !walk.fact(0).is_sequence() || walk.fact(0).axis != 1)
    return false;
  for (const size_t i : {1, 2, 3}) {
    if (!walk.is_fixed(i)) throw NotStreamable("takes its window or its step from the steps");
  }
  if (!walk.input(2).defined() && !walk.input(3).defined())
    throw NotStreamable("is a Fourier transform of all the steps");
  walk.evaluate(walk.short_trace);
  ++walk.analysis.windows;
  const int64_t span =
      walk.input(2).defined() ? walk.input(2).size() : int64_values(walk.input(3))[0];
  const int64_t stride = int64_values(walk.input(1))[0];
  const auto [x, y] = prepare_windows(walk, walk.sequence(0), span, stride);
  walk.node().inputs[0] = x.name;
  // Recording the frames of a million samples would take an index for each of their elements.
  if (walk.has_long_trace()) {
    const Tensor& frames = walk.output(0, walk.short_trace).tensor;
    Shape shape = frames.shape();
    shape[1] = (walk.input(0, walk.long_trace).tensor.shape(1) - span) / stride + 1;
    walk.long_trace.frame.slots[walk.step().outputs[0]].tensor =
        walk.long_trace.tracer.placeholder(TensorSpec(shape, frames.dtype()), y.fact);
  }
  walk.set_output(0, y.fact, y.lag);
  return true;
}

bool rewrite_pad(Walk& walk) {
  const NodeProto& node = walk.original();
  if (node.op != "Pad" || !walk.fact(0).is_sequence() || walk.fact(0).axis < 0) return false;
  std::vector<int64_t> pads = setting(walk, "pads", 1);
  const int64_t index = index_in(walk, setting(walk, "axes", 3), walk.fact(0).axis);
  if (index < 0 || index >= std::ssize(pads) / 2) return false;
  const int64_t before = std::exchange(pads[index], 0);
  const int64_t after = std::exchange(pads[index + pads.size() / 2], 0);
  if (before == 0 && after == 0 && !walk.varies(1)) return false;
  ++walk.analysis.windows;
  if (walk.varies(1) || walk.varies(2))
    throw NotStreamable("pads by the length of the whole sequence");
  if (node.attribute_or<std::string>("mode", "constant") != "constant" ||
      is_recorded(walk.input(2)))
    throw NotStreamable("pads along time with anything but a constant");

  walk.evaluate_both();
  set_setting(walk, "pads", 1, pads);
  const Tensor fill =
      walk.input(2).defined() && walk.input(2).size() > 0
          ? reshape(walk.input(2), {})
          : full({}, node.attribute_or<float>("value", 0).value_or(0), walk.input(0).dtype());
  const Sequence x = trimmed(walk.rewriter, after_node(walk, walk.sequence(0)),
                             std::max<int64_t>(-before, 0), std::max<int64_t>(-after, 0));
  finish(walk,
         padded(walk.rewriter, x, std::max<int64_t>(before, 0), std::max<int64_t>(after, 0), fill));
  return true;
}

bool rewrite_concat(Walk& walk) {
  const NodeProto& node = walk.original();
  if (node.op != "Concat" || node.inputs.size() == 1) return false;
  const int axis =
      checked_axis(node.attribute_or<int64_t>("axis", 0).value_or(0), walk.input(0).rank());
  size_t at = 0;
  while (at < node.inputs.size() && (!walk.fact(at).is_sequence() || walk.fact(at).axis != axis))
    ++at;
  if (at == node.inputs.size()) return false;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (i != at && !walk.is_fixed(i)) throw NotStreamable("joins sequences along time");
  }
  ++walk.analysis.windows;
  walk.analysis.caches += is_recorded(walk.input(0)) && at > 0 ? 1 : 0;
  walk.evaluate_both();

  Rewriter& rewriter = walk.rewriter;
  Sequence x = walk.sequence(at);
  const auto fill_of = [&](size_t i) {
    Tensor fill = is_recorded(walk.input(i)) ? Tensor() : uniform_value(walk.input(i));
    if (!fill.defined()) throw NotStreamable("puts anything but one constant after the last step");
    return fill;
  };
  for (size_t i = at + 1; i < node.inputs.size(); ++i) {
    if (walk.input(i).size() > 0) x = padded(rewriter, x, 0, walk.input(i).shape(axis), fill_of(i));
  }
  for (size_t i = at; i-- > 0;) {
    const int64_t count = walk.input(i).shape(axis);
    if (walk.input(i).size() == 0) continue;
    if (x.delay() > 0) {
      if (is_recorded(walk.input(i)))
        throw NotStreamable("puts an input before a delayed sequence");
      x = rewriter.with_history(x, count, true);
      const std::string position = rewriter.clock()[0];
      x.name = rewriter.add("nestrnn.Prefix", {x.name, node.inputs[i], position},
                            {{"axis", axis},
                             {"num", x.fact.rate.num},
                             {"den", x.fact.rate.den},
                             {"delay", x.delay()}})[0];
    } else if (walk.is_carried(i)) {
      x.name = rewriter.add("Concat", {node.inputs[i], x.name}, {{"axis", axis}})[0];
      x.lag.overlap = x.lag.overlap + Ratio(count) / x.fact.rate;
      x.extra += count;
    } else {
      x = rewriter.with_history(x, count, true, walk.input(i), node.inputs[i]);
    }
  }
  rewriter.detach(walk.step().node, 0);
  finish(walk, x);
  return true;
}

void rewrite_cut(Walk& walk, const Cut& cut, const Cut& long_cut) {
  const int axis = walk.fact(0).axis;
  const int64_t length = walk.input(0).shape(axis);
  const int64_t growth =
      walk.has_long_trace() ? walk.input(0, walk.long_trace).tensor.shape(axis) - length : 0;
  const int64_t end = cut.begin + (cut.count - 1) * cut.step + 1;
  // With only one length to go by, a cut counts as a shift only if it drops no more than the
  // padding.
  const int64_t steps = walk.sequence(0).elements(walk.short_trace.steps);
  const bool is_shift = walk.has_long_trace()
                            ? long_cut.begin == cut.begin && long_cut.step == cut.step &&
                                  (long_cut.count - cut.count) * cut.step == growth
                            : cut.count * cut.step >= steps && (cut.count > 1 || end < length);
  const bool is_slice = walk.original().op == "Slice";
  if (is_shift && is_slice) {
    keep_all_steps(walk);
    const Sequence x = trimmed(walk.rewriter, after_node(walk, walk.sequence(0)), cut.begin,
                               std::max<int64_t>(length - end - cut.step + 1, 0));
    if (cut.step == 1) return finish(walk, x);
    auto [aligned, y] = prepare_windows(walk, x, 1, cut.step);
    y.name =
        walk.rewriter.add("nestrnn.Crop", {aligned.name}, {{"axis", axis}, {"step", cut.step}})[0];
    return finish(walk, y);
  }
  if (long_cut.begin != cut.begin + growth || long_cut.count != cut.count ||
      (!walk.has_long_trace() && end < length))
    throw NotStreamable("picks steps by their position from the start");
  take_last_steps(walk, cut);
  if (is_slice) return keep_all_steps(walk);
  const std::string first = walk.rewriter.constant(zeros_like(walk.input(1)));
  walk.node().inputs[1] = first;
}

}  // namespace nestrnn::internal::onnx
