#include <algorithm>
#include <limits>

#include "core/internal/lanes.h"
#include "core/internal/tensor_access.h"
#include "graph/src/lowering/lower.h"

namespace nestrnn::internal::graph {
namespace {

// Maps an element's row-major index to its offset from the view's first element.
class Offsets {
 public:
  // A table pays only if much of it is read. Many small reads of one view would be quadratic.
  Offsets(const View& view, size_t reads) {
    if (view.is_row_major()) return;
    shape_ = view.shape;
    strides_ = view.strides;
    if (compute(view.size() - 1) > std::numeric_limits<int32_t>::max())
      throw Unrecordable("a view spans too many elements");
    if (std::cmp_greater(view.size(), 8 * reads)) return;
    table_ = view.offset_table(view.rank());
  }

  int32_t operator()(int32_t index) const {
    if (shape_.rank() == 0) return index;
    return static_cast<int32_t>(table_.empty() ? compute(index) : table_[index]);
  }

 private:
  int64_t compute(int64_t index) const {
    int64_t offset = 0;
    for (int axis = shape_.rank() - 1; axis >= 0; index /= shape_[axis--])
      offset += index % shape_[axis] * strides_[axis];
    return offset;
  }

  Shape shape_;  // with no axes for a row-major view
  Strides strides_;
  std::vector<int64_t> table_;
};

// The result as a strided view of its only input, if there is such a view.
std::optional<View> as_view(const Assemble& assemble, const View& x, const Shape& shape) {
  const Offsets offsets(x, assemble.sources.size());
  const auto offset_of = [&](int64_t i) { return offsets(assemble.sources[i].index); };
  View view = x;
  view.shape = view.strides = shape;
  view.offset += offset_of(0);
  int64_t inner = 1;
  for (int axis = shape.rank() - 1; axis >= 0; inner *= shape[axis--]) {
    const int64_t stride = view.strides[axis] =
        shape[axis] > 1 ? offset_of(inner) - offset_of(0) : 1;
    if (stride < 0) return std::nullopt;
    for (int64_t i = inner; i < inner * shape[axis]; ++i) {
      if (offset_of(i) - offset_of(i - inner) != stride) return std::nullopt;
    }
  }
  return view;
}

// For each input, the strided runs of elements to copy from it.
std::vector<std::vector<CopyRun>> find_runs(const Assemble& assemble, const Views& inputs) {
  std::vector<Offsets> offsets;
  offsets.reserve(inputs.size());
  for (const View& input : inputs)
    offsets.emplace_back(input, assemble.sources.size() / inputs.size());
  std::vector<std::vector<CopyRun>> runs(inputs.size());
  for (int32_t to = 0; const auto [input, index] : assemble.sources) {
    const int32_t from = offsets[input](index);
    CopyRun* last = runs[input].empty() ? nullptr : &runs[input].back();
    const bool is_next = last != nullptr && last->to + last->count == to;
    if (is_next && last->count == 1) last->stride = from - last->from;
    if (is_next && from == last->from + int64_t{last->count} * last->stride) {
      ++last->count;
    } else {
      runs[input].push_back({from, 1, to, 1});
    }
    ++to;
  }
  return runs;
}

// Gives a constant a lane for each stream. Broadcast axes stay broadcast, since padding is often
// one number.
View with_lanes(Builder& builder, const View& x) {
  if (!x.is_constant()) return x;
  View stored = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.strides[axis] == 0) stored.shape[axis] = 1;
  }
  return (builder.lanes() == 1 ? stored : row_major(builder, stored)).broadcast(x.shape);
}

}  // namespace

View lower(const Assemble& assemble, const Site& site) {
  Builder& builder = site.builder;
  std::vector<bool> is_read(site.inputs.size());
  for (const Assemble::Source source : assemble.sources) is_read[source.input] = true;
  Views inputs;
  for (size_t i = 0; i < is_read.size(); ++i)
    inputs.push_back(is_read[i] ? with_lanes(builder, site[i]) : View());
  if (std::ranges::count(is_read, true) == 1) {
    const View x = in_buffer(builder, inputs[assemble.sources[0].input]);
    if (std::optional<View> view = as_view(assemble, x, site.shape())) return *std::move(view);
  }

  View out = builder.allocate(site.dtype(), site.shape());
  const int64_t bytes = size_of(out.dtype) * builder.lanes();
  std::vector<std::pair<Address, std::vector<CopyRun>>> parts;
  double cycles = static_cast<double>(out.size() * bytes) / 32;
  for (size_t i = 0; std::vector<CopyRun> & runs : find_runs(assemble, inputs)) {
    for (const CopyRun& run : runs) cycles += 8 + (run.stride == 1 ? 0 : run.count);
    if (!runs.empty()) parts.emplace_back(builder.address(inputs[i]), std::move(runs));
    ++i;
  }
  builder.emit(
      kernel_name("assemble", out), cycles,
      [parts = std::move(parts), bytes, to = builder.address(out)](const Context& context) {
        for (const auto& [from, runs] : parts)
          copy_runs(runs, bytes, context.at<std::byte>(from), context.at<std::byte>(to));
      });
  return out;
}

}  // namespace nestrnn::internal::graph
