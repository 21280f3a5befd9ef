// A user's cell is written for a batch. It runs as per-stream plans once tracing shows that it
// treats each row as it treats a batch of one. Any other cell has its step compiled for the whole
// batch.
#include <algorithm>
#include <atomic>
#include <map>

#include "graph/internal/recorded_function.h"
#include "nest/internal/checks.h"
#include "nest/internal/sequences.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/rnn/compile.h"
#include "rnn/src/compiled_cell.h"
#include "rnn/src/shape_cache.h"

namespace nestrnn {

using namespace internal;

namespace {

using Tensors = Nest<Tensor>;

Cell with_batch_axis(const Cell& cell) {
  const Cell::StepFunction* step = CellImpl::of(cell).step_function();
  require(step != nullptr, "compile: per_example is for a cell with a step function of your own");
  check_batch_axis("compile: with per_example, the output", cell.spec().output, false);
  check_batch_axis("compile: with per_example, the state", cell.spec().state, false);
  return {cell.spec(), [step = *step](const Tensors& input, const Tensors& state) {
            const Tensors all = tuple(input, state);
            const Tensor& first = leading_leaf("input", input);
            check_rows("input", input, first.rank() > 0 ? first.shape(0) : kUnknown,
                       first.device());
            Structure structure;
            const auto one = [&](Inputs leaves) -> Results {
              const Tensors row = pack_sequence_as(all, leaves);
              const Step next = step(row[0], row[1]);
              const Tensors both = tuple(next.output, next.state);
              structure = both.structure();
              return {both.leaves().begin(), both.leaves().end()};
            };
            // Vectorize as if part of a larger batch, so that a reduction across the rows is
            // rejected.
            const Results leaves = vectorize(one, all.leaves(), first.shape(0), true, true);
            const Tensors next = pack_sequence_as(structure, leaves);
            return Step{next[0], next[1]};
          }};
}

Cell with_compiled_step(const Cell& cell) {
  const auto compiled = compile([cell](const Tensors& input, const Tensors& state) {
    const Step next = CellImpl::of(cell).step(input, state);
    return tuple(next.output, next.state);
  });
  const Cell::StepFunction step = [compiled](const Tensors& input, const Tensors& state) {
    const Tensors next = compiled(input, state);
    return Step{next[0], next[1]};
  };
  return CellImpl::of(cell).is_strict() ? strict_cell(cell.spec(), step) : Cell(cell.spec(), step);
}

// Whether every leaf of the state and output has a batch axis, and the state's other sizes are
// known.
bool has_static_rows(const CellSpec& spec) {
  const auto is_known = [](const TensorSpec& leaf) {
    return has_rows(leaf) && std::ranges::count(leaf.shape(), kUnknown) == 1;
  };
  return std::ranges::all_of(spec.state.leaves(), is_known) &&
         std::ranges::all_of(spec.output.leaves(), has_rows);
}

class TracedCell final : public CompiledCell {
 public:
  TracedCell(const Cell& cell, bool is_per_example)
      : CompiledCell(cell.spec()),
        eager_(cell),
        whole_batch_(with_compiled_step(cell)),
        is_per_example_(is_per_example),
        has_static_rows_(has_static_rows(cell.spec())) {}

  void prepare(const Tensors& inputs, int leading_axes,
               std::optional<Device> destination) const override {
    if (!has_static_rows_ || is_transforming()) return;
    Signature signature = signature_of(inputs, leading_axes);
    if (signature.calls == 0) return;
    signature.device = destination.value_or(signature.device);
    traces_.find_or_make(inputs.structure(), signature.rows, signature.device, [&] {
      const auto trace = std::make_shared<Trace>();
      trace->row = record(inputs.structure(), signature, 1);
      if (trace->row) trace->plans = trace->row->step_plans(spec().state.leaves().size());
      return trace;
    });
  }

  graph::StepPlans find_plans(const Tensors& inputs, int64_t batch) const override {
    const Signature signature = signature_of(inputs, 2);
    if (signature.calls == 0 || is_transforming()) return {};
    const auto trace = traces_.find(inputs.structure(), signature.rows, signature.device);
    if (trace != nullptr && is_row_wise(*trace, inputs.structure(), signature, batch)) {
      if (batch > 1) rows_were_independent_ = true;
      return trace->plans;
    }
    rows_may_mix_ = true;
    return {};
  }

  std::optional<Cell> for_rows(const Cell& self, const RowGroups& /*groups*/) const override {
    const bool is_known = is_per_example_ || (rows_were_independent_ && !rows_may_mix_);
    return is_known ? std::optional(self) : std::nullopt;
  }

  Tensors initial_row() const override { return of(eager_).initial_row(); }
  bool is_strict() const override { return of(eager_).is_strict(); }

 protected:
  const Cell& fallback() const override { return whole_batch_; }

 private:
  static constexpr size_t kMaxCachedBatchSizes = 4096;

  struct Trace {
    std::optional<graph::RecordedFunction> row;
    graph::StepPlans plans;
    mutable std::mutex mutex;
    mutable std::map<int64_t, bool> row_wise_by_batch;  // cached results of `is_row_wise`
  };

  // Empty if the cell rejects this batch. The whole-batch step then reports any error.
  std::optional<graph::RecordedFunction> record(const Structure& structure,
                                                const Signature& signature, int64_t batch) const {
    const std::span<const TensorSpec> rows = signature.rows;
    // A stream's tensors have no batch axis, so a batch of one gains it here.
    const auto spec_for_batch = [&](const Shape& row, DType dtype) {
      return TensorSpec(batch == 1 ? row : row.with_axis(0, batch), dtype);
    };
    std::vector<TensorSpec> specs;
    for (const TensorSpec& row : rows) specs.push_back(spec_for_batch(row.shape(), row.dtype()));
    for (const TensorSpec& leaf : spec().state.leaves())
      specs.push_back(spec_for_batch(leaf.shape().without_axis(0), leaf.dtype()));
    const auto step = [&](Inputs leaves) {
      Results in(leaves.begin(), leaves.end());
      for (Tensor& leaf : in) leaf = batch == 1 ? expand_dims(leaf, 0) : leaf;
      const Step next =
          eager_(pack_sequence_as(structure, Inputs(in).first(rows.size())),
                 pack_sequence_as(spec().state.structure(), Inputs(in).subspan(rows.size())));
      Results out(next.output.leaves().begin(), next.output.leaves().end());
      out.insert(out.end(), next.state.leaves().begin(), next.state.leaves().end());
      for (Tensor& leaf : out) leaf = batch == 1 ? squeeze(leaf, 0) : leaf;
      return out;
    };
    try {
      return graph::RecordedFunction(step, specs, signature.device);
    } catch (const Unrecordable&) {
      return std::nullopt;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::out_of_memory || error.code() == ErrorCode::limit_exceeded)
        throw;
      return std::nullopt;
    }
  }

  // Whether the trace of one row is valid for each row of this batch. The first call for each batch
  // size takes about as long as an eager step.
  bool is_row_wise(const Trace& trace, const Structure& structure, const Signature& signature,
                   int64_t batch) const {
    if (!trace.row || batch == 1 || is_per_example_) return trace.row.has_value();
    {
      const std::scoped_lock lock(trace.mutex);
      if (const auto known = trace.row_wise_by_batch.find(batch);
          known != trace.row_wise_by_batch.end())
        return known->second;
    }
    const std::optional<graph::RecordedFunction> all = record(structure, signature, batch);
    const bool row_wise = all && trace.row->is_row_of(*all, batch);
    const std::scoped_lock lock(trace.mutex);
    if (trace.row_wise_by_batch.size() == kMaxCachedBatchSizes) trace.row_wise_by_batch.clear();
    return trace.row_wise_by_batch[batch] = row_wise;
  }

  Cell eager_;
  Cell whole_batch_;
  bool is_per_example_;
  bool has_static_rows_;
  ShapeCache<Trace> traces_;
  mutable std::atomic<bool> rows_were_independent_{false};
  mutable std::atomic<bool> rows_may_mix_{false};
};

}  // namespace

Cell compile(const Cell& cell, const CompileOptions& options) {
  if (options.per_example) return CellImpl::make<TracedCell>(with_batch_axis(cell), true);
  if (is_fused(cell) || is_compiled(cell)) return cell;
  require(!needs_whole_sequence(cell),
          "compile: a bidirectional cell takes no single step; compile each of its directions");
  return CellImpl::make<TracedCell>(cell, false);
}

}  // namespace nestrnn
