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
Nest<Tensor> choose(const Tensor& flag, const Nest<Tensor>& yes, const Nest<Tensor>& no) {
  check_alike("with a condition that differs between examples, the result", no, yes);
  return choose_leaves(flag, yes, no);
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
    const int64_t most = options.maximum_iterations.value_or(std::numeric_limits<int64_t>::max());
    require(most >= 0, "expected maximum_iterations of 0 or more, got {}", most);
    require(condition && body, "expected a condition and a body, got an empty function");
    if (options.shape_invariants) check_accepts("values", *options.shape_invariants, values);
    // Under vectorized_map, an example that has stopped stays so. The body must still run on it,
    // and gets the last values that it really ran on, since the final ones may be out of its range.
    Tensor going;
    Nest<Tensor> fed;
    for (int64_t i = 0; i < most; ++i) {
      Deadline::check();
      const Tensor holds = as_scalar("while_loop", condition(values));
      going = is_batched(going) ? logical_and(going, holds.to(going.device())) : holds;
      if (!any_true(going)) break;
      fed = i > 0 && is_batched(going) && !options.shape_invariants ? choose(going, values, fed)
                                                                    : values;
      Nest<Tensor> next = body(fed);
      if (options.shape_invariants) {
        check_accepts("the body's result", *options.shape_invariants, next);
      } else {
        check_alike("the body's result", values, next, ErrorCode::type_mismatch);
      }
      values = is_batched(going) ? choose(going, next, values) : std::move(next);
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
    if (is_batched(choice)) return choose(choice, yes, no);
    return choice.item<bool>() ? yes : no;
  });
}

Nest<Tensor> scan(const std::function<Nest<Tensor>(const Nest<Tensor>&, const Nest<Tensor>&)>& step,
                  const Nest<Tensor>& elements, const ScanOptions& options) {
  return with_context("scan", [&] {
    require(step != nullptr, "expected a step, got an empty function");
    const int64_t count = count_rows("elements", elements);
    const bool seeded = !is_none(options.initializer);
    require(count > 0 || seeded, "elements: expected at least one row, or an initializer");
    const std::vector<Nest<Tensor>> rows = unstack_nest(elements, count);
    const auto place = [&](int64_t n) { return options.reverse ? count - 1 - n : n; };
    Nest<Tensor> accumulator = seeded ? options.initializer : rows[place(0)];
    if (count == 0) return no_rows_of(accumulator);
    TensorArray results(count);
    for (int64_t n = 0; n < count; ++n) {
      if (seeded || n > 0) {
        Nest<Tensor> next = step(accumulator, rows[place(n)]);
        check_alike("the step's result", accumulator, next, ErrorCode::type_mismatch);
        accumulator = std::move(next);
      }
      results.write(place(n), accumulator);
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
