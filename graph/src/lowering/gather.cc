#include "core/internal/backend.h"
#include "core/internal/check.h"
#include "core/internal/dispatch.h"
#include "core/internal/lanes.h"
#include "graph/src/lowering/lower.h"

namespace nestrnn::internal::graph {
namespace {

// A gather in which each stream has indices of its own. All three tensors are row-major.
struct LaneGather {
  Address from, indices, to;
  TensorSpec spec;  // of x
  int axis;
  DType index_type;
  int64_t count;  // of the indices
  int64_t lanes;
  bool is_shared;  // x is a constant, and so has no lanes

  void operator()(const Context& context) const {
    const auto [outer, size, inner] = split_at(spec.shape(), axis);
    for (int64_t at = 0; at < count * lanes; ++at) {
      const int64_t source_index = index(context, at);
      require(0 <= source_index && source_index < size,
              "gather: index {} is out of range for axis {} of {}", source_index, axis, spec);
    }
    const int64_t bytes = size_of(spec.dtype());
    const int64_t row_bytes = inner * bytes * (is_shared ? 1 : lanes);
    std::array<const std::byte*, kMaxTileLanes> rows;
    auto* out = context.at<std::byte>(to);
    for (int64_t block = 0; block < outer; ++block) {
      const std::byte* first = context.at<std::byte>(from) + block * size * row_bytes;
      for (int64_t i = 0; i < count; ++i, out += inner * bytes * lanes) {
        for (int64_t lane = 0; lane < lanes; ++lane)
          rows[lane] = first + index(context, i * lanes + lane) * row_bytes;
        if (is_shared || lanes == 1) {
          interleave(std::span(rows).first(lanes), inner, bytes, out);
        } else {
          copy_own_lanes(rows, inner, out);
        }
      }
    }
  }

  int64_t index(const Context& context, int64_t at) const {
    return index_type == DType::int32 ? context.at<int32_t>(indices)[at]
                                      : context.at<int64_t>(indices)[at];
  }

  // Lane i of the result is lane i of rows[i].
  void copy_own_lanes(const std::array<const std::byte*, kMaxTileLanes>& rows, int64_t inner,
                      std::byte* out) const {
    visit_bits(spec.dtype(), [&]<class Bits>(Bits) {
      for (int64_t at = 0; at < inner * lanes; at += lanes) {
        for (int64_t lane = 0; lane < lanes; ++lane)
          reinterpret_cast<Bits*>(out)[at + lane] =
              reinterpret_cast<const Bits*>(rows[lane])[at + lane];
      }
    });
  }
};

View dynamic_gather(int axis, const Site& site) {
  Builder& builder = site.builder;
  const View x = site[0].is_row_major() ? site[0] : row_major(builder, site[0]);
  const View indices = row_major(builder, site[1]);
  View out = builder.allocate(site.dtype(), site.shape());
  const int64_t rows = split_at(x.shape, axis).outer * indices.size();
  const double cycles_per_value = x.is_constant() || builder.lanes() == 1 ? 0.25 : 1;
  builder.emit(
      kernel_name("gather", out),
      static_cast<double>(builder.lanes()) *
          (8 * static_cast<double>(rows) + cycles_per_value * static_cast<double>(out.size())),
      LaneGather{builder.address(x), builder.address(indices), builder.address(out), x.spec(), axis,
                 indices.dtype, indices.size(), builder.lanes(), x.is_constant()});
  return out;
}

}  // namespace

View lower(const primitive::Gather& op, const Site& site) {
  if (!site[1].is_constant()) return dynamic_gather(op.axis, site);
  Builder& builder = site.builder;
  const View x = row_major(builder, site[0]);
  View out = builder.allocate(site.dtype(), site.shape());
  const double cycles =
      400 + static_cast<double>(out.size()) * (1 + static_cast<double>(builder.lanes()) / 2);
  builder.emit(kernel_name("gather", out), cycles,
               [op, from = builder.tile_tensor(x), indices = builder.stream_tensor(site[1]),
                to = builder.tile_tensor(out)](const Context& context) {
                 const Tensor in = from(context);
                 const Tensor result = to(context);
                 cpu_backend().gather(indices(context).contiguous(), op.axis,
                                      {{&in, 1}, {&result, 1}});
               });
  return out;
}

}  // namespace nestrnn::internal::graph
