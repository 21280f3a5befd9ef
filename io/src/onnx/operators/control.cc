// If, Loop and Scan.
#include <algorithm>
#include <array>

#include "core/internal/row_ops.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "io/src/onnx/regions.h"
#include "nest/internal/sequences.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

Tensor record_if(const std::array<Body, 2>& bodies, const Call& in) {
  require(in[0].dtype() == DType::boolean && in[0].size() == 1, "expected one bool, got {}", in[0]);
  const Captures captures(in);
  const auto branch = [&](const Body& body) {
    return [&captures, &body](Inputs captured) {
      return captures.evaluate(*body.graph, {}, captured);
    };
  };
  const Results results =
      graph::record_branch(in[0], branch(bodies[1]), branch(bodies[0]), captures.tensors());
  for (size_t i = 0; i < results.size(); ++i) in.set(i, {results[i]});
  return {};
}

NodeFunction if_node(Node& node) {
  const std::array bodies{node.body("else_branch"), node.body("then_branch")};
  for (const Body& body : bodies) body.check(0, node.output_count());
  return [=](Call& in) {
    if (is_recorded(in[0])) return record_if(bodies, in);
    Values values;
    evaluate(*bodies[in[0].item<bool>() ? 1 : 0].graph, in.frame(), values);
    for (size_t i = 0; i < values.size(); ++i) in.set(i, std::move(values[i]));
    return Tensor();
  };
}

void run_iteration(const Body& body, Frame& frame, Values& values) {
  if (--frame.iterations_left < 0)
    fail(ErrorCode::limit_exceeded,
         "the loops have reached the limit on iterations (max_iterations)");
  count_unrolled(frame, std::ssize(body.graph->steps) + 1);
  evaluate(*body.graph, frame, values);
}

// The iterations of a Loop or Scan. The body's outputs are, in order: `skipped` values that the
// caller handles, the loop-carried values, and one step of each stacked (scan) output.
class Iterations {
 public:
  Iterations(const Body& body, Call& in, size_t first_carried, size_t carried, size_t skipped)
      : body_(body), in_(in), skipped_(skipped), steps_(body.outputs.size() - skipped - carried) {
    for (size_t i = 0; i < carried; ++i) carried_.emplace_back(in.value(first_carried + i));
  }

  void add_carried(Values& values) {
    for (Value& value : carried_) values.emplace_back(std::move(value));
  }

  void run(Values& values) {
    run_iteration(body_, in_.frame(), values);
    Value* next = values.begin() + skipped_;
    for (Value& value : carried_) value = std::move(*next++);
    for (size_t i = 0; i < steps_.size(); ++i, ++next) {
      if (in_.wants(carried_.size() + i))
        steps_[i].push_back(compact(next->tensor.to(in_.frame().device)).leaf());
    }
  }

  // Both lists are empty, or have a number for each stacked output.
  Tensor finish(const std::vector<int64_t>& axes = {}, const std::vector<int64_t>& reversed = {}) {
    for (size_t i = 0; i < carried_.size(); ++i) in_.set(i, std::move(carried_[i]));
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (!reversed.empty() && reversed[i] != 0) std::ranges::reverse(steps_[i]);
      in_.set(carried_.size() + i, {stacked(i, axes.empty() ? 0 : axes[i])});
    }
    return {};
  }

 private:
  // With no iterations, the shape comes from the body's declared output.
  Tensor stacked(size_t i, int64_t axis) const {
    const std::vector<Tensor>& steps = steps_[i];
    if (!steps.empty()) return stack(steps, checked_axis(axis, steps[0].rank() + 1));
    const TensorSpec& spec = body_.outputs[skipped_ + carried_.size() + i];
    if (!spec.has_rank()) return zeros({0}, spec.dtype());
    Shape shape = spec.shape();
    std::ranges::replace(shape, kUnknown, 0);
    return zeros(shape.with_axis(checked_axis(axis, shape.rank() + 1), 0), spec.dtype());
  }

  const Body& body_;
  Call& in_;
  size_t skipped_;
  Values carried_;
  std::vector<std::vector<Tensor>> steps_;
};

// For a Loop whose trip count depends on the data. The shapes of its results are known only if it
// has no stacked outputs, and its body keeps the shapes of the loop-carried values.
Tensor record_dynamic_loop(const Body& body, const Call& in, size_t carried) {
  constexpr const char* kReason = "its number of iterations depends on the data";
  if (!in.frame().device.is_cpu()) throw Unrecordable(kReason);
  for (size_t i = carried; i < body.outputs.size(); ++i) {
    if (in.wants(i)) throw Unrecordable("it stacks a number of steps that depends on the data");
  }
  std::vector specs{TensorSpec({}, DType::int64),
                    in[1].defined() ? spec_of(in[1]) : TensorSpec({}, DType::boolean)};
  const Captures captures(in);
  for (size_t i = 0; i < carried; ++i) {
    if (!in[2 + i].defined()) throw Unrecordable("it carries a sequence");
    specs.push_back(spec_of(in[2 + i]));
  }
  for (const Tensor& captured : captures.tensors()) specs.push_back(spec_of(captured));
  const auto iteration = [&](Inputs all) {
    return captures.evaluate(*body.graph, all.first(2 + carried), all.subspan(2 + carried));
  };
  const std::vector<TensorSpec> next = graph::result_specs(iteration, specs);
  if (!std::ranges::equal(std::span(next).first(1 + carried),
                          std::span(specs).subspan(1, 1 + carried)))
    throw Unrecordable("its values change shape between iterations");
  record_as_region(in, kReason, std::span(specs).subspan(2));
  return {};
}

NodeFunction loop(Node& node) {
  const size_t carried = std::max<size_t>(node.input_count(), 2) - 2;
  const Body body = node.body("body");
  body.check(2 + carried, 1 + std::max(carried, node.output_count()));
  return [=](Call& in) {
    if (is_recorded(in[0])) return record_dynamic_loop(body, in, carried);
    const int64_t trips =
        in[0].defined() ? only_integer(in[0]) : std::numeric_limits<int64_t>::max();
    const bool has_condition = in[1].defined();
    Tensor condition = has_condition ? in[1] : full({}, true, DType::boolean);
    Iterations iterations(body, in, 2, carried, 1);
    const int64_t iterations_left = in.frame().iterations_left;
    for (int64_t trip = 0; trip < trips; ++trip) {
      if (has_condition && is_recorded(condition)) {
        in.frame().iterations_left = iterations_left;
        return record_dynamic_loop(body, in, carried);
      }
      if (has_condition && !condition.item<bool>()) break;
      Values values;
      values.emplace_back(Value{full({}, trip, DType::int64)});
      values.emplace_back(Value{condition});
      iterations.add_carried(values);
      iterations.run(values);
      condition = values[0].tensor;
    }
    return iterations.finish();
  };
}

// An attribute of `count` integers, which default to 0.
std::vector<int64_t> integers_or_zeros(Node& node, std::string_view name, size_t count) {
  std::vector<int64_t> values = node.integers(name);
  if (values.empty()) values.resize(count);
  require(values.size() == count, "{}: expected {} values, got {}", name, count, values.size());
  return values;
}

// For one row of opset 8's Scan: its last states, and its outputs with zeros past its length.
std::vector<Tensor> scan_row(const Body& body, Call& in, int64_t row,
                             const std::vector<int64_t>& reversed) {
  const size_t carried = in.size() - 1 - reversed.size();
  const int64_t steps = in[1 + carried].shape(1);
  const int64_t length = in[0].defined() ? only_integer(index_along(in[0], 0, row)) : steps;
  require(length > 0 && length <= steps, "sequence_lens: expected 1 to {}, got {}", steps, length);
  std::vector<Tensor> results;
  results.reserve(body.outputs.size());
  for (size_t i = 0; i < carried; ++i) results.push_back(index_along(in[1 + i], 0, row));
  std::vector<std::vector<Tensor>> outputs(body.outputs.size() - carried);
  for (int64_t t = 0; t < length; ++t) {
    Values values;
    for (const Tensor& state : results) values.emplace_back(Value{state});
    for (size_t i = 0; i < reversed.size(); ++i) {
      const Tensor sequence = index_along(in[1 + carried + i], 0, row);
      values.emplace_back(Value{index_along(sequence, 0, reversed[i] != 0 ? length - 1 - t : t)});
    }
    run_iteration(body, in.frame(), values);
    for (size_t i = 0; i < carried; ++i) results[i] = values[i].tensor;
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i].push_back(values[carried + i].tensor);
  }
  for (const std::vector<Tensor>& output : outputs)
    results.push_back(pad(stack(output), 0, 0, steps - length));
  return results;
}

// In opset 8, everything has a batch axis first, and the first input has the rows' lengths.
NodeFunction batched_scan(Node& node) {
  const auto scanned = static_cast<size_t>(node.required<int64_t>("num_scan_inputs"));
  require(scanned >= 1 && scanned < node.input_count(), "num_scan_inputs is out of range");
  const size_t first = node.input_count() - scanned;
  const Body body = node.body("body");
  body.check(node.input_count() - 1, std::max(first - 1, node.output_count()));
  return [=, reversed = integers_or_zeros(node, "directions", scanned)](Call& in) {
    const int64_t rows = in[first].shape(0);
    for (size_t i = in[0].defined() ? 0 : 1; i < in.size(); ++i) {
      require(in[i].shape(0) == rows && (i < first || in[i].shape(1) == in[first].shape(1)),
              "expected the rows and steps of {}, got {}", in[first], in[i]);
    }
    std::vector<std::vector<Tensor>> results(body.outputs.size());
    for (int64_t row = 0; row < rows; ++row) {
      for (size_t i = 0; const Tensor& result : scan_row(body, in, row, reversed))
        results[i++].push_back(result);
    }
    for (size_t i = 0; i < results.size(); ++i) in.set(i, {stack(results[i])});
    return Tensor();
  };
}

NodeFunction scan(Node& node) {
  if (node.opset() < 9) return batched_scan(node);
  const auto scanned = static_cast<size_t>(node.required<int64_t>("num_scan_inputs"));
  require(scanned >= 1 && scanned <= node.input_count(), "num_scan_inputs is out of range");
  const size_t carried = node.input_count() - scanned;
  const Body body = node.body("body");
  body.check(node.input_count(), std::max(carried, node.output_count()));
  const size_t stacked = body.outputs.size() - carried;
  return [=, axes = integers_or_zeros(node, "scan_input_axes", scanned),
          reversed = integers_or_zeros(node, "scan_input_directions", scanned),
          output_axes = integers_or_zeros(node, "scan_output_axes", stacked),
          reversed_outputs = integers_or_zeros(node, "scan_output_directions", stacked)](Call& in) {
    const auto axis_of = [&](size_t i) { return checked_axis(axes[i], in[carried + i].rank()); };
    const int64_t steps = in[carried].shape(axis_of(0));
    for (size_t i = 0; i < scanned; ++i)
      require(in[carried + i].shape(axis_of(i)) == steps, "expected {} steps, got {}", steps,
              in[carried + i]);
    Iterations iterations(body, in, 0, carried, 0);
    for (int64_t t = 0; t < steps; ++t) {
      Values values;
      iterations.add_carried(values);
      for (size_t i = 0; i < scanned; ++i)
        values.emplace_back(
            Value{index_along(in[carried + i], axis_of(i), reversed[i] != 0 ? steps - 1 - t : t)});
      iterations.run(values);
    }
    return iterations.finish(output_axes, reversed_outputs);
  };
}

constexpr Operator control_operator(std::string_view name, NodeFunction (*make)(Node&),
                                    size_t inputs, size_t optional) {
  return {name, make, inputs, optional, kMany, 0, false};
}

constexpr std::array kOperators{control_operator("If", if_node, 1, 0),
                                control_operator("Loop", loop, 0, kMany),
                                control_operator("Scan", scan, 0, kMany)};

}  // namespace

std::span<const Operator> control_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
