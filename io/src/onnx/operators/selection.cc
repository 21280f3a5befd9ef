// Operators whose result has a size that depends on the data. They read it on the host, so a graph
// that gives them a stream's values runs eagerly.
#include <algorithm>
#include <array>
#include <set>

#include "core/internal/dispatch.h"
#include "core/internal/functions.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

Tensor list_of(const std::vector<int64_t>& values) {
  return Tensor::of<int64_t>(values, {std::ssize(values)});
}

// The indices of the elements that aren't zero, in the flattened x.
Tensor flat_nonzero(const Tensor& x) {
  const Tensor flags = cast(x, DType::boolean).to(Device::cpu()).contiguous();
  std::vector<int64_t> indices;
  for (int64_t i = 0; const bool flag : flags.data<bool>()) {
    if (flag) indices.push_back(i);
    ++i;
  }
  return list_of(indices);
}

NodeFunction nonzero(Node& /*node*/) {
  return [](Call& in) {
    Tensor rest = flat_nonzero(in[0]);
    if (rest.size() == 0 || in[0].rank() == 0)
      return zeros({in[0].rank(), rest.size()}, DType::int64);
    std::vector<Tensor> coordinates(in[0].rank());
    for (int axis = in[0].rank() - 1; axis >= 0; --axis) {
      coordinates[axis] = mod(rest, in[0].shape(axis));
      rest = rest / in[0].shape(axis);
    }
    return stack(coordinates);
  };
}

// With no axis, these operators take the flattened input.
std::pair<Tensor, int> flatten_if_no_axis(const Tensor& x, std::optional<int64_t> axis) {
  if (axis) return {x, checked_axis(*axis, x.rank())};
  return {reshape(x, {x.size()}), 0};
}

NodeFunction compress(Node& node) {
  return [given = node.find<int64_t>("axis")](Call& in) {
    require(in[1].rank() == 1 && in[1].dtype() == DType::boolean,
            "condition: expected a list of bools, got {}", in[1]);
    const auto [x, axis] = flatten_if_no_axis(in[0], given);
    const Tensor flags = slice(in[1], 0, 0, std::min(in[1].size(), x.shape(axis)));
    return gather(x, flat_nonzero(flags).to(x.device()), axis);
  };
}

// Returns, for each row of a matrix, the index of the first equal row; and the indices of those
// first rows, in ascending order of their values.
std::pair<std::vector<int64_t>, std::vector<int64_t>> find_unique_rows(const Tensor& matrix) {
  std::vector<int64_t> firsts;
  std::vector<int64_t> sorted;
  visit_element(matrix.dtype(), [&]<class T>(T) {
    const std::span values = matrix.data<T>();
    const auto row = [&](int64_t i) {
      return values.subspan(i * matrix.shape(1), matrix.shape(1));
    };
    const auto is_less = [&](int64_t a, int64_t b) {
      return std::ranges::lexicographical_compare(row(a), row(b),
                                                  [](T x, T y) { return beats(y, x); });
    };
    std::set<int64_t, decltype(is_less)> seen(is_less);
    firsts.reserve(matrix.shape(0));
    for (int64_t i = 0; i < matrix.shape(0); ++i) firsts.push_back(*seen.insert(i).first);
    sorted.assign(seen.begin(), seen.end());
  });
  return {firsts, sorted};
}

NodeFunction unique(Node& node) {
  return [given = node.find<int64_t>("axis"), sorts = node.flag("sorted", true)](Call& in) {
    const auto [x, axis] = flatten_if_no_axis(in[0], given);
    const Axes order = axes_from(0, x.rank()).without_axis(axis).with_axis(0, axis);
    const Tensor rows = flatten_from(transpose(x, order), 1).to(Device::cpu()).contiguous();
    auto [inverse, kept] = find_unique_rows(rows);
    if (!sorts) std::ranges::sort(kept);
    std::vector<int64_t> ranks(inverse.size());
    std::vector<int64_t> counts(kept.size());
    for (int64_t rank = 0; const int64_t row : kept) ranks[row] = rank++;
    for (int64_t& row : inverse) {
      row = ranks[row];
      ++counts[row];
    }
    in.set(1, {list_of(kept)});
    in.set(2, {list_of(inverse)});
    in.set(3, {list_of(counts)});
    return gather(x, list_of(kept).to(x.device()), axis);
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {.name = "Compress", .make = compress, .inputs = 2, .data_inputs = 1},
    {"NonZero", nonzero},
    {.name = "Unique", .make = unique, .outputs = 4},
});

}  // namespace

std::span<const Operator> selection_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
