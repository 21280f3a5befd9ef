#include "nestrnn/nest/control_flow.h"

#include <limits>

#include "core/internal/budgets.h"
#include "core/internal/trace.h"
#include "nest/internal/checks.h"
#include "nest/internal/sequences.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/specs.h"
#include "nestrnn/nest/tensor_array.h"

namespace nestrnn {

using namespace internal;

namespace {

Tensor as_scalar(std::string_view op, const Predicate& predicate) {
  const Tensor& value = predicate.value();
  if (is_recorded(value))
    throw Unrecordable(fmt::format("{} needs its condition, which depends on the data", op));
  require(value.defined() && value.dtype() == DType::boolean && value.size() == 1,
          "the condition: expected one bool, got {}", value);
  return reshape(value, {});
}

// Each example takes `yes` or `no`, by its own flag.
Nest<Tensor> where_per_example(const Tensor& flag, const Nest<Tensor>& yes,
                               const Nest<Tensor>& no) {
  check_alike("with a condition that differs between examples, the result", no, yes);
  return where_leaves(flag, yes, no);
}

void check_branches(const Nest<Tensor>& if_true, const Nest<Tensor>& if_false) {
  constexpr std::string_view kRoot = "the false branch";
  try {
    check_structure(kRoot, if_true.structure(), if_false.structure());
    for (size_t i = 0; i < if_true.leaves().size(); ++i) {
      const Tensor& a = if_true.leaves()[i];
      const Tensor& b = if_false.leaves()[i];
      if (a.defined() != b.defined() || (a.defined() && a.dtype() != b.dtype())) {
        fail_leaf(kRoot, if_false, i, a.defined() ? to_string(a.dtype()) : "None");
      }
    }
  } catch (const Error& error) {
    fail(ErrorCode::type_mismatch, "{}, as in the true branch", error.what());
  }
}

}  // namespace

Nest<Tensor> while_loop(const std::function<Predicate(const Nest<Tensor>&)>& condition,
                        const std::function<Nest<Tensor>(const Nest<Tensor>&)>& body,
                        Nest<Tensor> values, const WhileLoopOptions& options) {
  return with_context("while_loop", [&] {
    const int64_t max_iterations =
        options.maximum_iterations.value_or(std::numeric_limits<int64_t>::max());
    require(max_iterations >= 0, "expected maximum_iterations of 0 or more, got {}",
            max_iterations);
    require(condition && body, "expected a condition and a body, got an empty function");
    if (options.shape_invariants) check_accepts("values", *options.shape_invariants, values);
    // Under vectorized_map, an example that has stopped stays stopped, but the body still runs on
    // it. It gets the inputs of its last real iteration, since its final values may be invalid
    // inputs for the body.
    Tensor active;
    Nest<Tensor> body_inputs;
    for (int64_t i = 0; i < max_iterations; ++i) {
      Deadline::check();
      const Tensor holds = as_scalar("while_loop", condition(values));
      active = is_batched(active) ? logical_and(active, holds.to(active.device())) : holds;
      if (!any_true(active)) break;
      body_inputs = i > 0 && is_batched(active) && !options.shape_invariants
                        ? where_per_example(active, values, body_inputs)
                        : values;
      Nest<Tensor> next = body(body_inputs);
      if (options.shape_invariants) {
        check_accepts("the body's result", *options.shape_invariants, next);
      } else {
        check_alike("the body's result", values, next, ErrorCode::type_mismatch);
      }
      values = is_batched(active) ? where_per_example(active, next, values) : std::move(next);
    }
    return std::move(values);
  });
}

Nest<Tensor> cond(const Predicate& predicate, const std::function<Nest<Tensor>()>& if_true,
                  const std::function<Nest<Tensor>()>& if_false, const CondOptions& options) {
  return with_context("cond", [&] {
    require(if_true && if_false, "expected two branches, got an empty function");
    const Tensor choice = as_scalar("cond", predicate);
    if (!options.check_branches && !is_batched(choice))
      return choice.item<bool>() ? if_true() : if_false();
    Nest<Tensor> yes = if_true();
    Nest<Tensor> no = if_false();
    check_branches(yes, no);
    if (is_batched(choice)) return where_per_example(choice, yes, no);
    return choice.item<bool>() ? yes : no;
  });
}

Nest<Tensor> scan(const std::function<Nest<Tensor>(const Nest<Tensor>&, const Nest<Tensor>&)>& step,
                  const Nest<Tensor>& elements, const ScanOptions& options) {
  return with_context("scan", [&] {
    require(step != nullptr, "expected a step, got an empty function");
    const int64_t count = count_rows("elements", elements);
    const bool has_initializer = !is_none(options.initializer);
    require(count > 0 || has_initializer, "elements: expected at least one row, or an initializer");
    const std::vector<Nest<Tensor>> rows = unstack_nest(elements, count);
    const auto row_index = [&](int64_t n) { return options.reverse ? count - 1 - n : n; };
    Nest<Tensor> accumulator = has_initializer ? options.initializer : rows[row_index(0)];
    if (count == 0) return empty_stack_like(accumulator);
    TensorArray results(count);
    for (int64_t n = 0; n < count; ++n) {
      if (has_initializer || n > 0) {
        Nest<Tensor> next = step(accumulator, rows[row_index(n)]);
        check_alike("the step's result", accumulator, next, ErrorCode::type_mismatch);
        accumulator = std::move(next);
      }
      results.write(row_index(n), accumulator);
    }
    return results.stack();
  });
}

Nest<Tensor> for_loop(const std::function<Nest<Tensor>(int64_t)>& body, int64_t iterations,
                      const ForLoopOptions& options) {
  return with_context("for_loop", [&] {
    require(body != nullptr, "expected a body, got an empty function");
    require(iterations >= 0, "expected 0 or more iterations, got {}", iterations);
    require(iterations > 0 || options.result_spec, "with no iterations, it needs a result_spec");
    TensorArray results(iterations,
                        {.element_spec = options.result_spec, .device = options.device});
    for (int64_t i = 0; i < iterations; ++i) results.write(i, body(i));
    return results.stack();
  });
}

}  // namespace nestrnn
