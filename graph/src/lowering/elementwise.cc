#include "core/internal/backend.h"
#include "core/internal/check.h"
#include "core/internal/lanes.h"
#include "core/internal/strided.h"
#include "graph/src/lowering/lower.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::graph {
namespace {

// The back end's own kernels take most dtypes one value at a time.
double scalar_cycles(const Builder& builder, const View& out) {
  return 30 + 2.0 * static_cast<double>(out.size() * builder.lanes());
}

View converted(Builder& builder, const View& x, DType dtype, const Axes& order) {
  View out = builder.allocate(dtype, x.shape, order);
  if (out.size() == 0) return out;
  builder.emit(kernel_name(dtype == x.dtype ? "copy" : "cast", out), scalar_cycles(builder, out),
               StridedCopy(builder, x.transposed(order), out.transposed(order)));
  return out;
}

// A constant in the order in which a Map reads it, with slack after it, and with bools as floats.
View constant_for_map(Builder& builder, const View& x) {
  Shape stored = x.shape;
  for (int axis = 0; axis < x.rank(); ++axis)
    stored[axis] = x.strides[axis] == 0 ? 1 : x.shape[axis];
  std::vector<int64_t> key{reinterpret_cast<intptr_t>(raw(x.constant)), x.offset};
  key.insert(key.end(), stored.begin(), stored.end());
  key.insert(key.end(), x.strides.begin(), x.strides.end());
  Tensor& memory = builder.constants()[key];
  if (!memory.defined()) {
    const Tensor values = view(x.constant, stored, x.strides, x.offset);
    const Tensor floats = x.dtype == DType::boolean ? cast(values, DType::float32) : values;
    memory = concat({reshape(floats, {-1}), zeros({kSlackFloats}, floats.dtype())}, 0);
  }
  return View{memory.dtype(), stored, row_major_strides(stored), -1, 0, memory}.broadcast(x.shape);
}

// `inputs` have the shape of `out`, and 4 bytes a value unless they are constant.
void emit_map(Builder& builder, std::string_view name, std::span<const MapStep> steps,
              std::span<const View> inputs, const View& out, const Axes& order) {
  const int64_t lanes = builder.lanes();
  const Shape shape = out.transposed(order).shape;
  std::vector<int64_t> sizes(shape.begin(), shape.end());
  sizes.push_back(lanes);
  std::vector<std::vector<int64_t>> strides;
  std::vector<Address> addresses;
  for (const View& input : inputs) {
    const View transposed_input = input.transposed(order);
    const TensorRef x = builder.stream_tensor(
        input.is_constant() ? constant_for_map(builder, transposed_input) : transposed_input);
    strides.emplace_back(x.strides.begin(), x.strides.end()).push_back(x.lane_stride);
    addresses.push_back(x.address);
  }
  const FusedMap map(sizes, strides, steps);
  builder.emit(kernel_name(name, out), map.cycles(),
               [map, addresses, to = builder.address(out)](const Context& context) {
                 std::array<const float*, FusedMap::kMostInputs> pointers;
                 for (size_t i = 0; i < addresses.size(); ++i)
                   pointers[i] = context.at(addresses[i]);
                 map.run(pointers.data(), context.at(to));
               });
}

// The result's memory order: that of the first input which is not broadcast, so that a transpose
// costs nothing.
Axes order_for(std::span<const View> inputs, const Shape& shape) {
  for (const View& input : inputs) {
    if (!input.is_constant() && input.size() == shape.elements() &&
        std::ranges::count(input.strides, 0) == 0)
      return input.broadcast(shape).memory_order();
  }
  return row_major_order(shape.rank());
}

// Emits an op of N inputs on any dtype. `run` gets the context, a walk over the inputs, and an
// array of tiles: the inputs and then the result.
template <size_t N, class Run>
View emit_strided(const Site& site, std::string_view name, const Run& run) {
  Builder& builder = site.builder;
  const Axes order = order_for(site.inputs, site.shape());
  View out = builder.allocate(site.dtype(), site.shape(), order);
  std::array<TensorRef, N + 1> tiles;
  std::array<Tensor, N> layouts;
  std::array<const Tensor*, N> walked;
  for (size_t i = 0; i < N; ++i) {
    tiles[i] = builder.tile_tensor(site[i].broadcast(out.shape).transposed(order));
    layouts[i] = tiles[i].layout();
    walked[i] = &layouts[i];
  }
  tiles[N] = builder.tile_tensor(out.transposed(order));
  if (out.size() == 0) return out;
  builder.emit(kernel_name(name, out), scalar_cycles(builder, out),
               [run, tiles, walk = make_walk<N>(tiles[N].shape, walked)](const Context& context) {
                 run(context, walk, tiles);
               });
  return out;
}

}  // namespace

StridedCopy::StridedCopy(Builder& builder, const View& from, const View& to)
    : from_type_(from.dtype), to_type_(to.dtype) {
  const TensorRef source = builder.tile_tensor(from);
  const TensorRef target = builder.tile_tensor(to);
  const std::array layouts{source.layout(), target.layout()};
  walk_ = make_walk<2>(target.shape, {&layouts.front(), &layouts.back()});
  from_ = source.address;
  to_ = target.address;
}

void StridedCopy::operator()(const Context& context) const {
  strided_copy(walk_, from_type_, context.at<std::byte>(from_), to_type_,
               context.at<std::byte>(to_));
}

View copy(Builder& builder, const View& x, const Axes& order) {
  if (size_of(x.dtype) != 4 || x.size() == 0) return converted(builder, x, x.dtype, order);
  View out = builder.allocate(x.dtype, x.shape, order);
  emit_map(builder, "copy", {}, {&x, 1}, out, order);
  return out;
}

View in_buffer(Builder& builder, const View& x) {
  return x.is_constant() ? row_major(builder, x) : x;
}

View row_major(Builder& builder, const View& x) {
  return !x.is_constant() && x.is_row_major() ? x : copy(builder, x, row_major_order(x.rank()));
}

View lower(const Map& map, const Site& site) {
  Builder& builder = site.builder;
  const Axes order = order_for(site.inputs, site.shape());
  Views inputs;
  for (const View& x : site.inputs) {
    const bool is_ready = x.is_constant() || x.dtype == DType::float32;
    inputs.push_back((is_ready ? x : converted(builder, x, DType::float32, x.memory_order()))
                         .broadcast(site.shape()));
  }
  const View out = builder.allocate(DType::float32, site.shape(), order);
  emit_map(builder, fmt::format("map of {}", map.steps.size()), map.steps, inputs, out, order);
  return site.dtype() == out.dtype ? out : converted(builder, out, site.dtype(), order);
}

View lower(const primitive::Unary& op, const Site& site) {
  return emit_strided<1>(site, "unary", [op](const Context& context, const auto&, const auto& x) {
    cpu_backend().unary(op.function, x[0](context), x[1](context));
  });
}

View lower(const primitive::Binary& op, const Site& site) {
  const auto has_zero = [](const Tensor& x) { return reduce_any(equal(x, 0)).item<bool>(); };
  const bool may_fail = is_integer(site.dtype()) &&
                        (op.op == BinaryOp::divide || op.op == BinaryOp::mod) &&
                        (!site[1].is_constant() || has_zero(site[1].constant));
  return emit_strided<2>(
      site, "binary", [=](const Context& context, const auto& walk, const auto& x) {
        require(!may_fail || !has_zero(x[1](context)), "an integer is divided by zero");
        strided_binary(walk, op.op, x[0].dtype, context.at<std::byte>(x[0].address),
                       context.at<std::byte>(x[1].address), context.at<std::byte>(x[2].address));
      });
}

View lower(const primitive::Select& /*op*/, const Site& site) {
  return emit_strided<3>(
      site, "select", [](const Context& context, const auto& walk, const auto& x) {
        strided_select(walk, context.at<bool>(x[0].address), x[1].dtype,
                       context.at<std::byte>(x[1].address), context.at<std::byte>(x[2].address),
                       context.at<std::byte>(x[3].address));
      });
}

View lower(const primitive::Cast& /*op*/, const Site& site) {
  return converted(site.builder, site[0], site.dtype(), site[0].memory_order());
}

}  // namespace nestrnn::internal::graph
