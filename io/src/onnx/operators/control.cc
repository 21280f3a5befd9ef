// If, Loop and Scan.
#include <algorithm>
#include <array>

#include "core/internal/budgets.h"
#include "core/internal/row_ops.h"
#include "io/src/onnx/node.h"
#include "nest/internal/sequences.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

void check_body(const Body& body, size_t inputs, size_t outputs) {
  require(body.program->inputs.size() == inputs && body.outputs.size() == outputs,
          "expected a subgraph with {} inputs and {} outputs, got {} and {}", inputs, outputs,
          body.program->inputs.size(), body.outputs.size());
}

Kernel branch(Node& node) {
  const std::array bodies{node.body("else_branch"), node.body("then_branch")};
  for (const Body& body : bodies) check_body(body, 0, node.output_count());
  return [=](Call& in) {
    Values values;
    execute(*bodies[in[0].item<bool>() ? 1 : 0].program, in.frame(), values);
    for (size_t i = 0; i < values.size(); ++i) in.set(i, std::move(values[i]));
    return Tensor();
  };
}

// The turns of a Loop or Scan. The body's outputs are `skipped` that are the caller's, the carried
// values, and a step of each stacked output.
class Turns {
 public:
  Turns(const Body& body, Call& in, size_t first_carried, size_t carried, size_t skipped)
      : body_(body), in_(in), skipped_(skipped), steps_(body.outputs.size() - skipped - carried) {
    for (size_t i = 0; i < carried; ++i) carried_.emplace_back(in.value(first_carried + i));
  }

  void add_carried(Values& values) {
    for (Value& value : carried_) values.emplace_back(std::move(value));
  }

  void run(Values& values) {
    if (--in_.frame().iterations_left < 0)
      fail(ErrorCode::limit_exceeded, "the loops have reached the limit on turns (max_iterations)");
    Deadline::check();
    execute(*body_.program, in_.frame(), values);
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
  // With no steps, only the declaration tells what one would have been like.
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

Kernel loop(Node& node) {
  const size_t carried = std::max<size_t>(node.input_count(), 2) - 2;
  const Body body = node.body("body");
  check_body(body, 2 + carried, 1 + std::max(carried, node.output_count()));
  return [=](Call& in) {
    const int64_t trips =
        in[0].defined() ? only_integer(in[0]) : std::numeric_limits<int64_t>::max();
    const bool heeds_condition = in[1].defined();
    Tensor condition = heeds_condition ? in[1] : full({}, true, DType::boolean);
    Turns turns(body, in, 2, carried, 1);
    for (int64_t trip = 0; trip < trips && (!heeds_condition || condition.item<bool>()); ++trip) {
      Values values;
      values.emplace_back(Value{full({}, trip, DType::int64)});
      values.emplace_back(Value{condition});
      turns.add_carried(values);
      turns.run(values);
      condition = values[0].tensor;
    }
    return turns.finish();
  };
}

Kernel scan(Node& node) {
  const auto scanned = static_cast<size_t>(node.required<int64_t>("num_scan_inputs"));
  require(scanned >= 1 && scanned <= node.input_count(), "num_scan_inputs is out of range");
  const size_t carried = node.input_count() - scanned;
  const Body body = node.body("body");
  check_body(body, node.input_count(), std::max(carried, node.output_count()));
  const auto for_each = [&](std::string_view name, size_t count) {
    std::vector<int64_t> values = node.integers(name);
    if (values.empty()) values.resize(count);
    require(values.size() == count, "{}: expected {} values, got {}", name, count, values.size());
    return values;
  };
  const size_t stacked = body.outputs.size() - carried;
  return [=, axes = for_each("scan_input_axes", scanned),
          reversed = for_each("scan_input_directions", scanned),
          output_axes = for_each("scan_output_axes", stacked),
          reversed_outputs = for_each("scan_output_directions", stacked)](Call& in) {
    const auto axis_of = [&](size_t i) { return checked_axis(axes[i], in[carried + i].rank()); };
    const int64_t steps = in[carried].shape(axis_of(0));
    for (size_t i = 0; i < scanned; ++i)
      require(in[carried + i].shape(axis_of(i)) == steps, "expected {} steps, got {}", steps,
              in[carried + i]);
    Turns turns(body, in, 0, carried, 0);
    for (int64_t t = 0; t < steps; ++t) {
      Values values;
      turns.add_carried(values);
      for (size_t i = 0; i < scanned; ++i)
        values.emplace_back(
            Value{index_along(in[carried + i], axis_of(i), reversed[i] != 0 ? steps - 1 - t : t)});
      turns.run(values);
    }
    return turns.finish(output_axes, reversed_outputs);
  };
}

constexpr Operator controlling(std::string_view name, Kernel (*make)(Node&), size_t inputs,
                               size_t optional) {
  return {name, make, inputs, optional, kMany, 0, false, false};
}

constexpr std::array kOperators{controlling("If", branch, 1, 0),
                                controlling("Loop", loop, 0, kMany),
                                controlling("Scan", scan, 1, kMany)};

}  // namespace

std::span<const Operator> control_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
