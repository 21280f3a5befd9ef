// The operators that carry_state adds to a graph. No file may use them. For each, a state input of
// None means the initial state. An element is "live" if it lies within the whole sequence, and not
// in the delay before it or the flush after it.
#include <array>

#include "core/internal/row_ops.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

int axis_of(Node& node) { return static_cast<int>(node.required<int64_t>("axis")); }

Tensor or_initial(const Tensor& state, int64_t first, Device device) {
  return state.defined() ? state : full({}, first, DType::int64, device);
}

// (x, state, initial state): returns x with `size` earlier elements prepended, and the state for
// the next chunk. The next chunk starts with the last `overlap` elements of this one.
NodeFunction delay_line(Node& node) {
  return [axis = axis_of(node), size = node.required<int64_t>("size"),
          overlap = node.required<int64_t>("overlap")](Call& in) {
    Shape shape = in[0].shape();
    shape[axis] = size;
    const Tensor first = in[2].defined() ? in[2] : zeros({}, in[0].dtype(), in[0].device());
    Tensor all = concat({in[1].defined() ? in[1] : broadcast_to(first, shape), in[0]}, axis);
    const int64_t end = all.shape(axis) - overlap;
    in.set(1, {slice(all, axis, end - size, end)});
    return all;
  };
}

// Drops `front` and `back` elements from the ends, and keeps every `step`th of the rest. If `last`
// is given, it starts that many elements before the new end, instead of at `front`.
NodeFunction crop(Node& node) {
  return [axis = axis_of(node), front = node.integer("front", 0), back = node.integer("back", 0),
          step = node.integer("step", 1), last = node.find<int64_t>("last")](Call& in) {
    const int64_t end = in[0].shape(axis) - back;
    require(end >= last.value_or(front), "expected at least one step, got {}", in[0]);
    return slice(in[0], axis, last ? end - *last : front, end, step);
  };
}

NodeFunction check_chunk(Node& node) {
  return [axis = axis_of(node), multiple = node.required<int64_t>("multiple")](Call& in) {
    require(in[0].shape(axis) % multiple == 0,
            "the model's strides need a multiple of {} steps on axis {}, got {}", multiple, axis,
            in[0]);
    return in[0];
  };
}

// (initial value, state): returns the state, or the initial value if the state is None.
NodeFunction first_or_state(Node& /*node*/) {
  return [](Call& in) { return in[1].defined() ? in[1] : in[0]; };
}

// (chunk, position, end): returns the position, the end and the next position.
NodeFunction clock(Node& node) {
  return [axis = axis_of(node)](Call& in) {
    Tensor position = or_initial(in[1], 0, in.frame().device);
    in.set(1, {or_initial(in[2], -1, in.frame().device)});
    in.set(2, {position + in[0].shape(axis)});
    return position;
  };
}

// Returns a function that gives each element of a chunk its index in the whole sequence.
auto indexer(Node& node) {
  return [num = node.required<int64_t>("num"), den = node.required<int64_t>("den"),
          delay = node.integer("delay", 0)](const Tensor& position, int64_t count) {
    return arange(count, DType::int64, position.device()) + (position * num / den - delay);
  };
}

// (x, position, end): returns a mask of x's live elements, shaped to broadcast over x, and the same
// mask as a vector. An end of 0 counts as no end, so that an all-zero state is a new stream.
NodeFunction live(Node& node) {
  return [axis = axis_of(node), indices_at = indexer(node), extra = node.required<int64_t>("extra"),
          delay = node.integer("delay", 0)](Call& in) {
    const Tensor indices = indices_at(in[1], in[0].shape(axis));
    const Tensor limit = indices_at(in[2], 1) + (delay + extra);
    const Tensor flags = logical_and(greater_equal(indices, 0),
                                     logical_or(less_equal(in[2], 0), less(indices, limit)));
    in.set(1, {flags});
    return along(flags, axis, in[0].rank());
  };
}

// (chunk, start, delta, position): returns the chunk's part of a Range over the whole sequence.
NodeFunction positions(Node& node) {
  return [axis = axis_of(node), indices_at = indexer(node), num = node.required<int64_t>("num"),
          den = node.required<int64_t>("den")](Call& in) {
    const auto scalar = [&](size_t i) { return reshape(in[i], {}); };
    return cast(indices_at(in[3], in[0].shape(axis) * num / den), in[1].dtype()) * scalar(2) +
           scalar(1);
  };
}

// (x, prefix, position): returns x, with `prefix` as the first elements of the whole sequence.
NodeFunction prefix(Node& node) {
  return [axis = axis_of(node), indices_at = indexer(node)](Call& in) {
    const Tensor indices = indices_at(in[2], in[0].shape(axis));
    const int64_t count = in[1].shape(axis);
    return where(along(less(indices, count), axis, in[0].rank()),
                 gather(in[1], clip(indices, 0, count - 1), axis), in[0]);
  };
}

// (x, live mask): returns x rotated so that its live steps come first, and their number for each
// row. With `back`, it undoes that rotation.
NodeFunction rotate(Node& node) {
  return [axis = axis_of(node), is_back = node.flag("back")](Call& in) {
    const int64_t steps = in[0].shape(axis);
    const Tensor first = argmax(in[1]);
    const Tensor indices = arange(steps, DType::int64, first.device());
    if (!is_back)
      in.set(1, {broadcast_to(reduce_sum(cast(in[1], DType::int64)), {in[0].shape(1 - axis)})});
    return gather(in[0], mod(is_back ? indices - first : indices + first, steps), axis);
  };
}

// (x, live mask, state): returns the last live element so far.
NodeFunction hold(Node& node) {
  return [axis = axis_of(node)](Call& in) {
    const Tensor indices = arange(in[1].size(), DType::int64, in[1].device());
    const Tensor last =
        gather(in[0], reduce_max(where(in[1], indices, 0), {.keep_dims = true}), axis);
    return where(reduce_any(in[1]), last, in[2].defined() ? in[2] : zeros_like(last));
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"nestrnn.CheckChunk", check_chunk},
    {"nestrnn.Clock", clock, 3, 0, 3},
    {"nestrnn.Crop", crop},
    {"nestrnn.DelayLine", delay_line, 2, 1, 2},
    {.name = "nestrnn.First", .make = first_or_state, .inputs = 2, .data_inputs = 0},
    {"nestrnn.Hold", hold, 3},
    {"nestrnn.Live", live, 3, 0, 2},
    {"nestrnn.Positions", positions, 4},
    {"nestrnn.Prefix", prefix, 3},
    {"nestrnn.Rotate", rotate, 2, 0, 2},
});

}  // namespace

std::span<const Operator> time_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
