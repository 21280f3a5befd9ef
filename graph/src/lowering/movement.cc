#include "core/internal/backend.h"
#include "core/internal/graph_ops.h"
#include "core/internal/lanes.h"
#include "graph/src/lowering/lower.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::graph {
namespace {

double copy_cycles(const Builder& builder, const View& x) {
  return 100 + static_cast<double>(x.size()) * (0.25 + static_cast<double>(builder.lanes()) / 8);
}

// The start of each lane's row.
template <class Byte>
std::array<Byte*, kMaxTileLanes> row_starts(Byte* first, int64_t lanes, int64_t row_bytes) {
  std::array<Byte*, kMaxTileLanes> rows{};
  for (int64_t lane = 0; lane < lanes; ++lane) rows[lane] = first + lane * row_bytes;
  return rows;
}

}  // namespace

View reshape(Builder& builder, const View& x, const Shape& shape) {
  if (std::optional<View> view = x.reshaped(shape)) return *std::move(view);
  return reshape(builder, row_major(builder, x), shape);
}

View to_rows(Builder& builder, const View& x) {
  View tile = row_major(builder, x);
  const int64_t lanes = builder.lanes();
  if (lanes == 1) return tile;
  View rows = builder.allocate(x.dtype, x.shape);
  builder.emit(kernel_name("deinterleave", x), 2 * copy_cycles(builder, x),
               [from = builder.address(tile), to = builder.address(rows), lanes, count = x.size(),
                bytes = size_of(x.dtype)](const Context& context) {
                 const auto starts = row_starts(context.at<std::byte>(to), lanes, count * bytes);
                 deinterleave(context.at<std::byte>(from), lanes, count, bytes,
                              std::span(starts).first(lanes));
               });
  return rows;
}

View from_rows(Builder& builder, const View& rows, const Shape& shape) {
  const int64_t lanes = builder.lanes();
  if (lanes == 1) return reshape(builder, rows, shape);
  View tile = builder.allocate(rows.dtype, shape);
  builder.emit(
      kernel_name("interleave", tile), 2 * copy_cycles(builder, tile),
      [from = builder.address(rows), to = builder.address(tile), lanes, count = tile.size(),
       bytes = size_of(rows.dtype)](const Context& context) {
        const auto starts = row_starts(context.at<const std::byte>(from), lanes, count * bytes);
        interleave(std::span(starts).first(lanes), count, bytes, context.at<std::byte>(to));
      });
  return tile;
}

View lower(const primitive::Reshape& /*op*/, const Site& site) {
  return reshape(site.builder, site[0], site.shape());
}

View lower(const primitive::Broadcast& /*op*/, const Site& site) {
  return site[0].broadcast(site.shape());
}

View lower(const primitive::Transpose& op, const Site& site) {
  return site[0].transposed(op.order);
}

View lower(const primitive::Slice& op, const Site& site) {
  return site[0].sliced(op.axis, op.begin, site.shape()[op.axis], op.step);
}

View lower(const primitive::Concat& op, const Site& site) {
  Builder& builder = site.builder;
  View out = builder.allocate(site.dtype(), site.shape());
  std::vector<StridedCopy> copies;
  for (int64_t begin = 0; const View& part : site.inputs) {
    const View destination = out.sliced(op.axis, begin, part.shape[op.axis]);
    if (part.size() > 0) copies.emplace_back(builder, part, destination);
    begin += part.shape[op.axis];
  }
  builder.emit(kernel_name("concat", out), copy_cycles(builder, out),
               [copies](const Context& context) {
                 for (const StridedCopy& part : copies) part(context);
               });
  return out;
}

View lower(const primitive::Scatter& op, const Site& site) {
  Builder& builder = site.builder;
  if (!site[1].is_constant()) {
    return lower_per_stream(site, "scatter", "its indices depend on the data",
                            static_cast<double>(site[0].size()),
                            [op](Inputs in) { return scatter(in[0], in[1], in[2], op.reduction); });
  }
  // In place where it can be, so that a loop which fills a tensor stays linear.
  View out =
      site.owns_first_input ? site[0] : copy(builder, site[0], row_major_order(site[0].rank()));
  if (site[2].size() == 0) return out;
  const View updates = row_major(builder, site[2]);
  builder.emit(kernel_name("scatter", out), 4 * copy_cycles(builder, updates),
               [op, indices = builder.stream_tensor(site[1]), from = builder.tile_tensor(updates),
                to = builder.tile_tensor(out)](const Context& context) {
                 cpu_backend().scatter(indices(context).contiguous(), from(context), op.reduction,
                                       to(context));
               });
  return out;
}

}  // namespace nestrnn::internal::graph
