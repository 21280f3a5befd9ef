#include "nestrnn/nest/batching.h"

#include <algorithm>

#include "nest/internal/checks.h"
#include "nest/internal/sequences.h"
#include "nestrnn/core/ops.h"

namespace nestrnn {

using namespace internal;

namespace {

using Group = std::vector<Nest<Tensor>>;

// A generator of `join(group)` for consecutive groups of elements, cycling through `sizes`.
template <class Join>
auto grouped(std::string_view op, NestGenerator elements, const std::vector<int64_t>& sizes,
             bool drop_remainder, Join join) {
  using Result = std::optional<std::invoke_result_t<Join, Group&>>;
  require(!sizes.empty(), "{}: expected at least one batch size", op);
  for (const int64_t size : sizes)
    require(size > 0, "{}: expected a batch size of 1 or more, got {}", op, size);
  return [=, elements = std::move(elements), batch_index = size_t{0}]() mutable -> Result {
    const int64_t size = sizes[batch_index % sizes.size()];
    Group group;
    while (std::ssize(group) < size) {
      std::optional<Nest<Tensor>> element = elements.next();
      if (!element) break;
      group.push_back(std::move(*element));
    }
    if (group.empty() || (drop_remainder && std::ssize(group) < size)) return std::nullopt;
    return with_context(fmt::format("{}: batch {}", op, batch_index++),
                        [&] { return join(group); });
  };
}

Nest<Tensor> stack_group(const Group& group) { return stack_nests("elements", group); }

// The shape that leaf i of each element is padded to.
Shape padded_shape(const Group& group, size_t i, const Shape* wanted) {
  const Tensor& first = group[0].leaves()[i];
  if (!first.defined()) fail_leaf("elements[0]", group[0], i, "a tensor");
  Shape limit = first.shape();
  std::ranges::fill(limit, kUnknown);
  const TensorSpec bound(wanted != nullptr ? *wanted : limit, first.dtype());
  const auto is_within = [](int64_t size, int64_t max_size) {
    return max_size == kUnknown || size <= max_size;
  };
  Shape shape = bound.shape();
  for (size_t row = 0; row < group.size(); ++row) {
    const Tensor& leaf = group[row].leaves()[i];
    if (!leaf.defined() || leaf.dtype() != first.dtype() ||
        !std::ranges::equal(leaf.shape(), bound.shape(), is_within)) {
      fail_leaf(fmt::format("elements[{}]", row), group[row], i, fmt::format("at most {}", bound));
    }
    std::ranges::transform(shape, leaf.shape(), shape.begin(), std::ranges::max);
  }
  return shape;
}

Tensor padding_for(const Nest<Tensor>& values, size_t i, const Tensor& like) {
  if (values.is_leaf()) i = 0;
  const Tensor& value = values.leaves()[i];
  if (!value.defined()) return zeros({}, like.dtype(), like.device());
  const TensorSpec expected({}, like.dtype());
  if (!expected.accepts(value)) {
    fail_leaf(
        "padding_values", values, i, to_string(expected),
        value.dtype() != like.dtype() ? ErrorCode::type_mismatch : ErrorCode::invalid_argument);
  }
  return value.to(like.device());
}

Tensor pad(Tensor x, const Shape& shape, const Tensor& value) {
  for (int axis = 0; axis < x.rank(); ++axis) {
    Shape rest = x.shape();
    rest[axis] = shape[axis] - x.shape(axis);
    if (rest[axis] > 0) x = concat({x, broadcast_to(value, rest)}, axis);
  }
  return x;
}

PaddedBatch pad_group(Group& group, const PaddedBatchOptions& options) {
  const Structure structure = group[0].structure();
  for (size_t row = 1; row < group.size(); ++row) {
    check_structure(fmt::format("elements[{}]", row), structure, group[row].structure());
  }
  if (options.padded_shapes)
    check_structure("padded_shapes", structure, options.padded_shapes->structure());
  if (!options.padding_values.is_leaf())
    check_structure("padding_values", structure, options.padding_values.structure());
  Nest<Tensor> lengths = none_like(structure);
  for (size_t i = 0; i < structure.leaf_count(); ++i) {
    const Shape shape = padded_shape(
        group, i, options.padded_shapes ? &options.padded_shapes->leaves()[i] : nullptr);
    const Tensor value = padding_for(options.padding_values, i, group[0].leaves()[i]);
    if (shape.rank() == 0) continue;
    std::vector<int64_t> sizes;
    for (Nest<Tensor>& element : group) {
      sizes.push_back(element.leaves()[i].shape(0));
      element.leaves()[i] = pad(element.leaves()[i], shape, value);
    }
    lengths.leaves()[i] = Tensor::of<int64_t>(sizes, {std::ssize(sizes)});
  }
  return {stack_group(group), std::move(lengths)};
}

}  // namespace

NestGenerator batch(NestGenerator elements, int64_t batch_size, const BatchOptions& options) {
  return grouped("batch", std::move(elements), {batch_size}, options.drop_remainder, stack_group);
}

NestGenerator unbatch(NestGenerator elements) {
  return [elements = std::move(elements), rows = Group()]() mutable -> std::optional<Nest<Tensor>> {
    while (rows.empty()) {
      const std::optional<Nest<Tensor>> element = elements.next();
      if (!element) return std::nullopt;
      rows = unstack_nest(*element, count_rows("unbatch: element", *element));
      std::ranges::reverse(rows);
    }
    Nest<Tensor> row = std::move(rows.back());
    rows.pop_back();
    return row;
  };
}

NestGenerator rebatch(NestGenerator elements, const std::vector<int64_t>& batch_sizes,
                      const BatchOptions& options) {
  return grouped("rebatch", unbatch(std::move(elements)), batch_sizes, options.drop_remainder,
                 stack_group);
}

Generator<PaddedBatch> padded_batch(NestGenerator elements, int64_t batch_size,
                                    const PaddedBatchOptions& options) {
  return grouped("padded_batch", std::move(elements), {batch_size}, options.drop_remainder,
                 [options](Group& group) { return pad_group(group, options); });
}

}  // namespace nestrnn
