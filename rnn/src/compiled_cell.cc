#include "rnn/src/compiled_cell.h"

#include <algorithm>

#include "core/internal/row_ops.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/algorithms.h"
#include "rnn/internal/describe_plan.h"
#include "rnn/src/destinations.h"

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

Results one_at_a_time(const graph::Function& function, Inputs rows, const CellSpec& spec) {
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

// A GPU has no plans, and a launch for each op of each stream would crawl. So the ops' own batching
// rules add the stream axis, unless the function reads a stream's values on the host.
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
  return one_at_a_time(function, rows, spec);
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

SmallVector<Tensor> contiguous_leaves(Inputs leaves) {
  SmallVector<Tensor> result;
  for (const Tensor& leaf : leaves) result.emplace_back(leaf.contiguous());
  return result;
}

}  // namespace

CompiledCell::CompiledCell(CellSpec spec, const graph::Function& function, std::string name,
                           Device device, Nest<Tensor> first_row)
    : CellImpl(std::move(spec)),
      device_(device),
      first_row_(std::move(first_row)),
      eager_(eager_cell(this->spec(), function)),
      plans_(with_checked_outputs(function, this->spec()), rows_of(this->spec().state), true,
             std::move(name)) {
  const std::vector<TensorSpec> inputs = declared_inputs();
  const auto is_open = [](const TensorSpec& input) {
    return std::ranges::count(input.shape(), kUnknown) > 0;
  };
  if (device.is_cpu() && std::ranges::none_of(inputs, is_open))
    plans_.prepare(inputs, graph::PlanCache::kManyUses);
}

const CompiledCell* CompiledCell::from(const CellImpl& cell) {
  return typeid(cell) == typeid(CompiledCell) ? static_cast<const CompiledCell*>(&cell) : nullptr;
}

std::vector<TensorSpec> CompiledCell::declared_inputs() const {
  return rows_of(spec().input.value_or(tuple<TensorSpec>()));
}

std::shared_ptr<const graph::Plan> CompiledCell::plan_for(const Nest<Tensor>& inputs,
                                                          int leading_axes,
                                                          bool may_compile) const {
  const std::optional<Nest<TensorSpec>>& specs = spec().input;
  if (!device_.is_cpu() || !specs || specs->structure() != inputs.structure()) return nullptr;
  SmallVector<TensorSpec, 4> signature;
  int64_t calls = 1;
  for (const Tensor& leaf : inputs.leaves()) {
    if (!leaf.defined() || is_traced(leaf) || !leaf.device().is_cpu() || leaf.rank() < leading_axes)
      return nullptr;
    const std::span sizes(leaf.shape().begin(), leaf.shape().end());
    const TensorSpec& expected = specs->leaves()[signature.size()];
    if (leaf.dtype() != expected.dtype() ||
        !std::ranges::equal(sizes.subspan(leading_axes), row_of(expected).shape(), sizes_agree))
      return nullptr;
    signature.emplace_back(Shape(sizes.subspan(leading_axes)), leaf.dtype());
    calls = Shape(sizes.first(leading_axes)).elements();
  }
  if (calls == 0) return nullptr;
  return may_compile ? plans_.prepare(signature, calls) : plans_.find(signature);
}

std::string CompiledCell::describe_plan(std::span<const TensorSpec> given) const {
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

Step CompiledCell::step(const Nest<Tensor>& input, const Nest<Tensor>& state) const {
  auto plan = any_traced(state.leaves()) ? nullptr : plan_for(input, 1, true);
  if (plan == nullptr) return of(eager_).step(input, state);
  Workspace workspace;
  workspace.lengths.assign({}, 1, input.leaves()[0].shape(0));
  RnnResult result;
  run_plan(*this, std::move(plan),
           map_structure([](const Tensor& x) { return expand_dims(x, 0); }, input),
           {state.leaves()}, {workspace.lengths, false, workspace}, true, result);
  return {map_structure([](const Tensor& x) { return squeeze(x, 0); }, result.outputs),
          std::move(result.state)};
}

RnnResult CompiledCell::run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                            const Pass& pass) const {
  const bool may_compile = pass.workspace.prepared != this;
  auto plan = any_traced(state.leaves()) ? nullptr : plan_for(inputs, 2, may_compile);
  if (plan == nullptr) return of(eager_).run(inputs, state, pass);
  if (!pass.lengths.is_plain()) return CellImpl::run(inputs, state, pass);
  RnnResult result;
  run_plan(*this, std::move(plan), inputs, {state.leaves()}, pass, true, result);
  return result;
}

void run_plan(const CellImpl& cell, std::shared_ptr<const graph::Plan> plan,
              const Nest<Tensor>& inputs, const graph::StateRows& state, const Pass& pass,
              bool time_major, RnnResult& result) {
  const std::vector<graph::Port>& ports = plan->ports().outputs;
  const SmallVector<Tensor> sequences = contiguous_leaves(inputs.leaves());
  const SmallVector<Tensor> leaves = contiguous_leaves(state.leaves);
  const bool writes_state = state.heads == nullptr;

  // Fresh tensors wait here, so that a failure leaves `result` as it was.
  SmallVector<std::pair<Tensor*, Tensor>, 8> fresh;
  const graph::Port* port = ports.data();
  const auto prepare = [&](std::string_view root, Nest<Tensor>& nest, const Structure& structure,
                           const Shape& leading) {
    reshape_destination(nest, structure);
    for (size_t i = 0; i < nest.leaves().size(); ++i, ++port) {
      Shape shape = leading;
      for (const int64_t size : port->spec.shape()) shape.push_back(size);
      if (!can_write(root, nest, i, shape, port->spec.dtype(), {}))
        fresh.emplace_back(&nest.leaves()[i], Tensor::empty(shape, port->spec.dtype()));
    }
  };
  prepare("result.outputs", result.outputs, cell.spec().output.structure(),
          {sequences[0].shape(0), sequences[0].shape(1)});
  if (writes_state)
    prepare("result.state", result.state, cell.spec().state.structure(), {pass.lengths.batch()});

  graph::Stepper& stepper = pass.workspace.stepper;
  stepper.run(std::move(plan), {sequences, time_major, pass.reverse, pass.lengths.rows()},
              {leaves, state.rows, state.heads}, pass.workspace.pool.get());
  for (auto& [leaf, tensor] : fresh) *leaf = std::move(tensor);
  stepper.write_outputs(result.outputs.leaves());
  if (writes_state) stepper.write_state({result.state.leaves()});
}

Cell compiled_cell(CellSpec spec, const graph::Function& function, std::string name, Device device,
                   Nest<Tensor> first_row) {
  return CellImpl::make<CompiledCell>(std::move(spec), function, std::move(name), device,
                                      std::move(first_row));
}

bool is_compiled(const Cell& cell) { return CompiledCell::from(CellImpl::of(cell)) != nullptr; }

void prepare_plan(const Cell& cell, const Nest<Tensor>& inputs, int leading_axes) {
  if (const CompiledCell* compiled = CompiledCell::from(CellImpl::of(cell)))
    compiled->plan_for(inputs, leading_axes, true);
}

std::optional<std::string> describe_plan(const Cell& cell, std::span<const TensorSpec> inputs) {
  const CompiledCell* compiled = CompiledCell::from(CellImpl::of(cell));
  return compiled != nullptr ? std::optional(compiled->describe_plan(inputs)) : std::nullopt;
}

}  // namespace nestrnn::internal
