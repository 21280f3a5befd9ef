// A recurrent node takes lengths, not a mask. So each row's unmasked steps are scattered to its
// front, and its outputs are gathered by the running count of unmasked steps. Both use a table with
// a row for each (step, batch row), in which step 0 stands for "none".
#include "io/src/onnx/dtypes/element_types.h"
#include "io/src/onnx/recurrences/rewriter.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx::recurrences {
namespace {

std::string table_of(const std::string& first, const std::string& steps, int64_t width,
                     Rewriter& out) {
  return out.add("Reshape", {out.add("Concat", {first, steps}, {{"axis", int64_t{0}}}),
                             out.integers({-1, width})});
}

}  // namespace

MaskedRecurrence::MaskedRecurrence(const CellStep& cell, Recurrence recurrence,
                                   const std::string& mask, Rewriter& rewriter)
    : rewriter_(rewriter), recurrence_(std::move(recurrence)), mask_(mask), units_(cell.units()) {
  Rewriter& out = rewriter;
  const auto scalar = [&](int64_t value) { return out.constant(full({}, value, DType::int64)); };
  const std::string& x = recurrence_.x;
  const std::string flags =
      out.add("Cast", {out.add("Squeeze", {mask, out.integers({2})})}, {{"to", kInt64Type}});
  const std::string counts = out.add("CumSum", {flags, scalar(0)});
  const std::string shape = out.add("Shape", {x});
  const std::string batch = out.add("Gather", {shape, scalar(1)});
  const std::string in_batch = out.add("Range", {scalar(0), batch, scalar(1)});
  const auto rows_at = [&](const std::string& steps) {
    return out.add("Add", {out.add("Mul", {steps, batch}), in_batch});
  };
  latest_rows_ = rows_at(counts);

  const std::string targets =
      out.add("Unsqueeze", {rows_at(out.add("Mul", {counts, flags})), out.integers({2})});
  const std::string table =
      out.add("ScatterND",
              {table_of(out.slice(x, 0, 0, 1), x, cell.gates[0].input.shape(0), out), targets, x});
  const std::string rows =
      out.add("Slice", {table, out.add("Unsqueeze", {batch, out.integers({0})}),
                        out.integers({INT64_MAX}), out.integers({0})});
  Recurrence packed = recurrence_;
  packed.x = out.add("Reshape", {rows, shape}, {{"allowzero", int64_t{1}}});
  packed.lengths = out.add(
      "Cast", {out.add("ReduceSum", {flags, out.integers({0})}, {{"keepdims", int64_t{0}}})},
      {{"to", kInt32Type}});
  packed_ = write_recurrence(cell, packed, out);
}

std::string MaskedRecurrence::latest(const std::string& first) const {
  return rewriter_.add("Gather", {table_of(first, packed_.y, units_, rewriter_), latest_rows_});
}

std::string MaskedRecurrence::held(const Fact& first) const {
  // Keras computes a whole step just for the shape of these zeros.
  if (first.is_zero)
    return latest(rewriter_.add("ConstantOfShape", {rewriter_.add("Shape", {packed_.h})}));
  return latest(write_state(first, recurrence_, rewriter_));
}

std::string MaskedRecurrence::zeroed() const {
  // No unmasked step reads the table's step 0, so anything of that shape will do.
  return rewriter_.add("Where", {mask_, latest(packed_.h), rewriter_.constant(zeros({}))});
}

}  // namespace nestrnn::internal::onnx::recurrences
