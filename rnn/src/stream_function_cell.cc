// The cell behind `compiled_cell`: a function of one stream, run for a batch of streams.
#include <algorithm>

#include "core/internal/row_ops.h"
#include "graph/internal/plan_cache.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/algorithms.h"
#include "rnn/src/compiled_cell.h"

namespace nestrnn::internal {
namespace {

using detail::SmallVector;

TensorSpec row_of(const TensorSpec& spec) {
  return TensorSpec(spec.shape().without_axis(0), spec.dtype());
}

std::vector<TensorSpec> rows_of(const Nest<TensorSpec>& specs) {
  std::vector<TensorSpec> rows;
  for (const TensorSpec& spec : specs.leaves()) rows.push_back(row_of(spec));
  return rows;
}

// A plan's results are never checked against the spec, so its recording is.
graph::Function with_checked_outputs(const graph::Function& function, const CellSpec& spec) {
  return [function, expected = rows_of(spec.output)](Inputs in) {
    Results out = function(in);
    for (size_t i = 0; i < expected.size(); ++i)
      require(expected[i].accepts(out[i]), "output {}: expected {}, got {}", i, expected[i],
              out[i]);
    return out;
  };
}

Results run_row_by_row(const graph::Function& function, Inputs rows, const CellSpec& spec) {
  std::vector<Results> columns;
  for (int64_t row = 0; row < rows[0].shape(0); ++row) {
    SmallVector<Tensor> in;
    for (const Tensor& all : rows) in.emplace_back(index_along(all, 0, row));
    const Results out = function(in);
    columns.resize(out.size());
    for (size_t i = 0; i < out.size(); ++i) columns[i].push_back(out[i]);
  }
  Results results;
  const size_t outputs = spec.output.leaves().size();
  for (const Results& column : columns) {
    const size_t i = results.size();
    if (column.size() == 1) {
      results.push_back(expand_dims(column[0], 0));
      continue;
    }
    const std::string name = i < outputs ? leaf_name("output", spec.output.structure(), i)
                                         : leaf_name("state", spec.state.structure(), i - outputs);
    results.push_back(with_context(name, [&] { return stack(column); }));
  }
  return results;
}

// On a GPU, a launch for each op of each stream would be very slow. So the ops' own batching rules
// add the stream axis, unless the function reads a stream's values on the host.
Results run_eagerly(const graph::Function& function, Inputs rows, const CellSpec& spec) {
  const int64_t streams = rows[0].shape(0);
  require(streams > 0, "a graph needs at least one row");
  if (streams > 1 && !rows[0].device().is_cpu() && !any_traced(rows)) {
    try {
      return vectorize(function, rows, streams, true);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
    }
  }
  return run_row_by_row(function, rows, spec);
}

Cell eager_cell(const CellSpec& spec, const graph::Function& function) {
  return strict_cell(spec, [spec, function](const Nest<Tensor>& input, const Nest<Tensor>& state) {
    SmallVector<Tensor> rows;
    rows.append(input.leaves());
    rows.append(state.leaves());
    const Results results = run_eagerly(function, rows, spec);
    size_t next = 0;
    const auto take = [&](const TensorSpec&) { return results[next++]; };
    return Step{map_structure(take, spec.output), map_structure(take, spec.state)};
  });
}

class StreamFunctionCell final : public CompiledCell {
 public:
  StreamFunctionCell(CellSpec spec, const graph::Function& function, std::string name,
                     Device device, const graph::CostLimits& limits, Nest<Tensor> initial_row)
      : CompiledCell(std::move(spec)),
        device_(device),
        initial_row_(std::move(initial_row)),
        eager_(eager_cell(this->spec(), function)),
        plans_(with_checked_outputs(function, this->spec()), rows_of(this->spec().state),
               std::move(name), {.has_streams = true, .device = device, .limits = limits}) {
    const std::vector<TensorSpec> inputs = declared_inputs();
    const auto has_unknown_size = [](const TensorSpec& input) {
      return std::ranges::count(input.shape(), kUnknown) > 0;
    };
    if (std::ranges::none_of(inputs, has_unknown_size))
      plans_.prepare(inputs, graph::PlanCache::kManyUses);
  }

  void prepare(const Nest<Tensor>& inputs, int leading_axes,
               std::optional<Device> destination) const override {
    const auto [rows, device, calls] = signature_of(inputs, leading_axes);
    if (destination.value_or(device) == device_ && calls > 0) plans_.prepare(rows, calls);
  }

  // Recording also traces the body of a loop that may never run, so a failure to record is
  // confirmed with an eager step.
  void check_shapes(const Nest<Tensor>& chunk) const override {
    const Signature signature = signature_of(chunk, 1);
    if (signature.calls == 0 || !plans_.fails_for(signature.rows)) return;
    const auto first_step = [&](const Tensor& x) { return narrow(x, 0, 0, 1).to(device_); };
    std::string steps;
    for (const TensorSpec& row : signature.rows)
      steps += fmt::format("{}{}", steps.empty() ? "" : ", ", row);
    with_context(fmt::format("the model can't take steps of {}", steps), [&] {
      eager_(map_structure(first_step, chunk), complete_state(eager_, initial_row_, 1, device_));
    });
  }

  graph::StepPlans find_plans(const Nest<Tensor>& inputs, int64_t /*batch*/) const override {
    const auto [rows, device, calls] = signature_of(inputs, 2);
    return {device == device_ && calls > 0 ? plans_.find(rows) : nullptr};
  }

  std::optional<std::string> describe_plan(std::span<const TensorSpec> given) const override {
    std::vector<TensorSpec> inputs = declared_inputs();
    require(given.empty() || given.size() == inputs.size(), "expected {} inputs, got {}",
            inputs.size(), given.size());
    std::ranges::copy(given, inputs.begin());
    std::string text = "for one stream's inputs";
    for (TensorSpec& input : inputs) {
      Shape shape = input.shape();
      std::ranges::replace(shape, kUnknown, 1);
      input = TensorSpec(shape, input.dtype());
      text += fmt::format(" {}", input);
    }
    return text + "\n" + plans_.describe(inputs);
  }

  Nest<Tensor> initial_row() const override { return initial_row_; }
  bool is_strict() const override { return true; }
  std::optional<Cell> for_rows(const Cell& self, const RowGroups& /*groups*/) const override {
    return self;
  }

 protected:
  const Cell& fallback() const override { return eager_; }

 private:
  std::vector<TensorSpec> declared_inputs() const {
    return rows_of(spec().input.value_or(tuple<TensorSpec>()));
  }

  Device device_;
  Nest<Tensor> initial_row_;
  Cell eager_;
  graph::PlanCache plans_;
};

}  // namespace

Cell compiled_cell(CellSpec spec, const graph::Function& function, std::string name, Device device,
                   const graph::CostLimits& limits, Nest<Tensor> initial_row) {
  return CellImpl::make<StreamFunctionCell>(std::move(spec), function, std::move(name), device,
                                            limits, std::move(initial_row));
}

}  // namespace nestrnn::internal
