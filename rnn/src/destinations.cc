#include "rnn/src/destinations.h"

#include <algorithm>

#include "core/internal/backend.h"
#include "core/internal/tensor_access.h"
#include "nest/internal/checks.h"

namespace nestrnn::internal {
namespace {

constexpr std::string_view kOutputs = "result.outputs";
constexpr std::string_view kState = "result.state";

bool is_host_buffer(const Tensor& leaf) { return leaf.defined() && is_borrowed(leaf); }

bool has_borrowed(const Nest<Tensor>& nest) {
  return std::ranges::any_of(nest.leaves(), is_host_buffer);
}

bool overlaps_any(const Tensor& leaf, const Nest<Tensor>& nest, const Tensor* except) {
  return std::ranges::any_of(nest.leaves(), [&](const Tensor& other) {
    return &other != except && other.defined() && overlap(leaf, other);
  });
}

// Copies results that are views of the host's memory. Such a view would change with that memory,
// and the next run would mistake it for an output buffer.
void detach(Nest<Tensor>& values) {
  for (Tensor& leaf : values.leaves()) {
    if (is_borrowed(leaf)) leaf = leaf.clone();
  }
}

void check_writable(std::string_view root, const Nest<Tensor>& values,
                    const Nest<Tensor>& destinations) {
  if (!has_borrowed(destinations)) return;
  for (size_t i = 0; const Tensor& value : values.leaves()) {
    if (is_traced(value) && is_host_buffer(destinations.leaves()[i])) fail_traced(value);
    can_write(root, destinations, i++, value.shape(), value.dtype(), value.device());
  }
}

void deliver_nest(Nest<Tensor>& values, Nest<Tensor>& destinations) {
  reshape_destination(destinations, values.structure());
  for (size_t i = 0; Tensor & value : values.leaves()) {
    Tensor& destination = destinations.leaves()[i++];
    if (!is_host_buffer(destination)) {
      destination = std::move(value);
    } else if (destination.size() > 0) {
      backend_of(destination).copy(value, destination);
    }
  }
}

}  // namespace

void check_destinations(const RnnResult& result, const CellSpec& spec, const Nest<Tensor>& inputs,
                        const Nest<Tensor>& initial_state) {
  const auto check = [&](std::string_view root, const Nest<Tensor>& nest,
                         const Structure& structure) {
    if (!has_borrowed(nest)) return;
    check_structure(root, structure, nest.structure());
    for (size_t i = 0; i < nest.leaves().size(); ++i) {
      const Tensor& leaf = nest.leaves()[i];
      if (!is_host_buffer(leaf)) continue;
      if (!is_writable(leaf) || !leaf.is_contiguous()) {
        fail_leaf(root, nest, i, "a contiguous buffer that is not const");
      }
      const Tensor* before = &nest == &result.state && i < initial_state.leaves().size()
                                 ? &initial_state.leaves()[i]
                                 : nullptr;
      const bool in_place = before != nullptr && before->defined() && !is_traced(*before) &&
                            raw(*before) == raw(leaf);
      if (overlaps_any(leaf, inputs, nullptr) || overlaps_any(leaf, result.outputs, &leaf) ||
          overlaps_any(leaf, result.state, &leaf) ||
          overlaps_any(leaf, initial_state, in_place ? before : nullptr)) {
        fail(ErrorCode::invalid_argument, "{}: the buffer overlaps another argument or result",
             leaf_name(root, structure, i));
      }
    }
  };
  check(kOutputs, result.outputs, spec.output.structure());
  check(kState, result.state, spec.state.structure());
}

void reshape_destination(Nest<Tensor>& nest, const Structure& structure) {
  if (nest.structure() != structure || nest.leaves().size() != structure.leaf_count()) {
    nest = none_like(structure);
  }
}

bool can_write(std::string_view root, const Nest<Tensor>& nest, size_t i,
               std::span<const int64_t> shape, DType dtype, Device device) {
  const Tensor& leaf = nest.leaves()[i];
  if (!leaf.defined()) return false;
  const bool matches =
      std::ranges::equal(leaf.shape(), shape) && leaf.dtype() == dtype && leaf.device() == device;
  if (!matches && is_borrowed(leaf)) {
    fail_leaf(root, nest, i, fmt::format("{} on {}", TensorSpec(Shape(shape), dtype), device));
  }
  return matches && leaf.is_contiguous() && is_writable(leaf);
}

void deliver(RnnResult values, RnnResult& result) {
  check_writable(kOutputs, values.outputs, result.outputs);
  check_writable(kState, values.state, result.state);
  detach(values.outputs);
  detach(values.state);
  deliver_nest(values.outputs, result.outputs);
  deliver_nest(values.state, result.state);
}

}  // namespace nestrnn::internal
