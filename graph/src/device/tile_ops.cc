#include "graph/src/device/tile_ops.h"

#include "core/internal/backend.h"
#include "core/internal/row_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::graph {
namespace {

namespace p = primitive;
using Tensors = std::vector<Tensor>;

// A contiguous copy with the last two axes exchanged.
Tensor swap_last_axes(const Tensor& x) {
  const Tensor swapped = swap_axes(x, x.rank() - 2, x.rank() - 1);
  if (swapped.is_contiguous() || x.size() != x.shape(-2) * x.shape(-1)) return swapped.contiguous();
  // One matrix has a kernel whose reads and writes both coalesce.
  const Tensor matrix = reshape(x, {x.shape(-2), x.shape(-1)});
  Tensor result;
  swap_leading_axes({&matrix, 1}, {&result, 1});
  return reshape(result, swapped.shape());
}

// A view with one axis moved.
Tensor move_axis(const Tensor& x, int from, int to) {
  Axes order;
  for (int axis = 0; axis < x.rank(); ++axis) order.push_back(axis);
  return transpose(x, order.without_axis(from).with_axis(to, order[from]));
}

class Rules {
 public:
  explicit Rules(const TileSite& site)
      : site_(site),
        in_(site.inputs),
        lanes_(site.lanes),
        device_(site.iota.device()),
        backend_(cuda_backend(device_.index())) {}

  Tensor operator()(const Map& map) const {
    return make_output([&](const Tensor& out) { backend_.map(map.steps, in_, out); });
  }
  Tensor operator()(const p::Unary& op) const {
    return make_output([&](const Tensor& out) { backend_.unary(op.function, in_[0], out); });
  }
  Tensor operator()(const p::Binary& op) const {
    if (is_integer(dtype()) && (op.op == BinaryOp::divide || op.op == BinaryOp::mod))
      fail_if_any(equal(in_[1], 0));
    return make_output([&](const Tensor& out) { backend_.binary(op.op, in_[0], in_[1], out); });
  }
  Tensor operator()(const p::Select& /*op*/) const {
    return make_output([&](const Tensor& out) { backend_.select(in_[0], in_[1], in_[2], out); });
  }
  Tensor operator()(const p::Cast& /*op*/) const {
    return make_output([&](const Tensor& out) { backend_.copy(in_[0], out); });
  }

  Tensor operator()(const p::Reshape& /*op*/) const { return reshape(tile(0), shape()); }
  Tensor operator()(const p::Broadcast& /*op*/) const { return broadcast_to(in_[0], shape()); }
  Tensor operator()(const p::Transpose& op) const {
    return transpose(tile(0), op.order.with_axis(-1, op.order.rank()));
  }
  Tensor operator()(const p::Slice& op) const {
    return narrow(tile(0), op.axis, op.begin, shape()[op.axis], op.step);
  }

  Tensor operator()(const p::Concat& op) const {
    return make_output([&](const Tensor& out) {
      for (int64_t begin = 0; const Tensor& part : in_) {
        if (part.size() > 0) backend_.copy(part, narrow(out, op.axis, begin, part.shape(op.axis)));
        begin += part.shape(op.axis);
      }
    });
  }

  Tensor operator()(const Assemble& /*op*/) const {
    Tensors dense;
    dense.reserve(in_.size());
    for (const Tensor& x : in_) dense.push_back(x.contiguous());
    return make_output(
        [&](const Tensor& out) { backend_.assemble(site_.extras.sources, dense, out); });
  }

  Tensor operator()(const p::Gather& op) const {
    const Tensor& indices = in_[1];
    if (indices.shape(-1) == 1) return gather(tile(0), squeeze(indices, -1), op.axis);
    const auto [outer, size, rest] = split_at(in_[0].shape(), op.axis);
    const Tensor x = reshape(in_[0], {outer, size, rest / in_[0].shape(-1), in_[0].shape(-1)});
    Tensor row_indices = reshape(cast(indices, DType::int64), {indices.size() / lanes_, lanes_});
    if (x.shape(3) > 1) {
      // Each lane gathers from its own rows. An index out of range must not reach another lane's.
      row_indices = where(logical_and(greater_equal(row_indices, 0), less(row_indices, size)),
                          row_indices * lanes_ + narrow(site_.iota, 0, 0, lanes_), -1);
    }
    const Tensor rows = reshape(swap_last_axes(x), {outer, size * x.shape(3), x.shape(2)});
    return reshape(swap_last_axes(gather(rows, row_indices, 1)), shape());
  }

  Tensor operator()(const p::Scatter& op) const {
    // In place where it can be, so that a loop which fills a tensor stays linear.
    const Tensor& x = in_[0];
    Tensor out = x.shape() == shape() && x.is_contiguous() && is_writable(x) ? x : tile(0).clone();
    if (in_[2].size() > 0)
      backend_.scatter(in_[1].contiguous(), tile(2).contiguous(), op.reduction, out);
    return out;
  }

  Tensor operator()(const p::Reduce& op) const {
    const Tensor x = tile(0).contiguous();
    AxisSplit split{split_at(x.shape(), op.first).outer, 0, split_at(x.shape(), op.last).inner};
    split.size = x.size() / (split.outer * split.inner);
    return make_output([&](const Tensor& out) { backend_.reduce(op.op, x, split, out); });
  }
  Tensor operator()(const p::TopK& /*op*/) const {
    const Tensor rows = swap_last_axes(tile(0));
    const Tensor indices = Tensor::empty(rows.shape().without_axis(-1).with_axis(-1, shape()[-2]),
                                         DType::int64, device_);
    backend_.top_k(rows, indices);
    return swap_last_axes(indices);
  }
  Tensor operator()(const p::CumSum& op) const { return cumsum(tile(0), op.axis); }
  Tensor operator()(const p::Dft& op) const {
    return make_output([&](const Tensor& out) { backend_.dft(tile(0).contiguous(), op, out); });
  }

  // The lanes become the innermost axis of the batch of matrices.
  Tensor operator()(const p::MatMul& /*op*/) const {
    return move_axis(matmul(move_axis(in_[0], -1, -3), move_axis(in_[1], -1, -3)), -3, -1);
  }

  Tensor operator()(const p::Linear& op) const {
    const Tensor x = move_axis(tile(0), -2, 0).contiguous();
    const Tensor y =
        Tensor::empty(x.shape().without_axis(0).with_axis(0, shape()[-2]), dtype(), device_);
    op.weights->run_columns(x, y);
    return move_axis(y, 0, -2);
  }

  Tensor operator()(const p::Convolution& op) const {
    return on_images(
        [&](const Tensor& x, const Tensor& out) { op.weights->run(x, op.windows, out); });
  }
  Tensor operator()(const p::MaxPool& op) const {
    return on_images(
        [&](const Tensor& x, const Tensor& out) { backend_.max_pool(x, op.windows, out); });
  }

  // Each lane of each row is a row of the layer's batch.
  Tensors operator()(const Recurrent& layer) const {
    const Tensor x = swap_last_axes(tile(0));  // [T, B, lanes, I]
    const int64_t rows = x.shape(1) * lanes_;
    const Tensor lengths = in_[1].defined() ? checked_lengths(x.shape(0), rows) : Tensor();
    const Tensor h = in_[2].defined() ? swap_last_axes(tile(2)) : Tensor();
    const Tensor c = in_[3].defined() ? swap_last_axes(tile(3)) : Tensor();
    Tensors out;
    for (const TensorSpec& spec : site_.results) {
      const Shape& sizes = spec.shape();
      out.push_back(
          Tensor::empty(sizes.without_axis(-2).with_axis(-1, sizes[-2]), dtype(), device_));
    }
    const Tensor scratch =
        Tensor::empty({layer.kernel->scratch_size(x.shape(0), rows)}, dtype(), device_);
    layer.kernel->run({.steps = x.shape(0),
                       .batch = rows,
                       .reverse = layer.reverse,
                       .x = {raw<float>(x), rows * x.shape(3), x.shape(3)},
                       .y = {raw<float>(out[0]), rows * layer.outputs, layer.outputs},
                       .initial_h = raw_or_null<float>(h),
                       .initial_c = raw_or_null<float>(c),
                       .final_h = raw<float>(out[1]),
                       .final_c = out.size() > 2 ? raw<float>(out[2]) : nullptr,
                       .scratch = raw<float>(scratch),
                       .device_rows = raw_or_null<RowLength>(lengths)});
    for (Tensor& result : out) result = swap_last_axes(result);
    return out;
  }

  // Both sides run for all the streams, and each stream keeps the results of its own.
  Tensors operator()(const Branch& /*branch*/) const {
    const Tensor condition = reshape(in_[0], {-1});
    const auto& sides = site_.extras.sides;
    const auto run = [&](size_t side) {
      return sides[side]->run(Inputs(in_).subspan(1), lanes_, site_.iota);
    };
    if (sides[0] == nullptr || sides[1] == nullptr) {  // that side can only fail
      fail_if_any(sides[0] == nullptr ? logical_not(condition) : condition);
      return run(sides[0] == nullptr ? 1 : 0);
    }
    Tensors results = run(0);
    for (size_t i = 0; const Tensor& chosen : run(1)) {
      results[i] = where(condition, chosen, results[i]);
      ++i;
    }
    return results;
  }

  Tensors operator()(const Region& region) const { throw Unrecordable(region.reason); }

 private:
  const Shape& shape() const { return site_.results[0].shape(); }
  DType dtype() const { return site_.results[0].dtype(); }

  // Input i, broadcast to all the lanes if it is a constant.
  Tensor tile(size_t i) const {
    return broadcast_to(in_[i], in_[i].shape().without_axis(-1).with_axis(-1, lanes_));
  }

  template <class Fill>
  Tensor make_output(const Fill& fill) const {
    Tensor out = Tensor::empty(shape(), dtype(), device_);
    fill(out);
    return out;
  }

  // Fails the call if any flag is set, by gathering with an index that is then out of range.
  void fail_if_any(const Tensor& flags) const {
    gather(narrow(site_.iota, 0, 0, 1), cast(flags, DType::int32));
  }

  // A RowLength for each row. A length out of range fails the call.
  Tensor checked_lengths(int64_t steps, int64_t rows) const {
    const Tensor given = reshape(cast(tile(1), DType::int64), {rows});
    const Tensor lengths = minimum(maximum(given, 0), steps);
    fail_if_any(not_equal(given, lengths));
    return stack({narrow(site_.iota, 0, 0, rows), lengths}, 1);
  }

  // Folds the lanes into the batch of images, which is innermost in memory.
  template <class Run>
  Tensor on_images(const Run& run) const {
    const auto as_images = [](const Tensor& x) {  // from [C, H, W, N, lanes]
      const Shape merged{x.shape(0), x.shape(1), x.shape(2), x.shape(3) * x.shape(4)};
      return move_axis(reshape(x, merged), -1, 0);
    };
    const Tensor out =
        Tensor::empty({shape()[1], shape()[2], shape()[3], shape()[0], lanes_}, dtype(), device_);
    run(as_images(move_axis(tile(0), 0, 3)), as_images(out));
    return move_axis(out, 3, 0);
  }

  const TileSite& site_;
  const Tensors& in_;
  int64_t lanes_;
  Device device_;
  const Accelerator& backend_;
};

}  // namespace

Tensors run_on_tiles(const Operation& operation, const TileSite& site) {
  return std::visit([rules = Rules(site)](const auto& op) { return Tensors{rules(op)}; },
                    operation);
}

}  // namespace nestrnn::internal::graph
