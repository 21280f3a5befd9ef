#include "cuda/src/kernels/reductions.h"

#include <algorithm>
#include <bit>

#include "core/internal/tensor_access.h"
#include "cuda/src/cuda_backend.h"
#include "nestrnn/core/elementwise.h"

namespace nestrnn::internal::cuda {
namespace {

// Gives each group enough lanes that each lane reduces about four of the `size` elements.
LaunchShape shape_for_groups(int64_t groups, int64_t size) {
  const auto lanes =
      std::bit_ceil(static_cast<unsigned>(std::min<int64_t>(ceil_div(size, 4), kThreads)));
  return {ceil_div(groups, kThreads / lanes), dim3(lanes, kThreads / lanes), kReductionSharedBytes};
}

void normalize(Stream& stream, NormalizeArgs args, const Tensor& x, const Tensor& out) {
  args.x = raw(x);
  args.width = x.shape(-1);
  args.rows = x.size() / args.width;
  args.out = raw(out);
  stream.launch(normalize_kernel(x.dtype()), shape_for_groups(args.rows, args.width), args);
}

}  // namespace

void CudaBackend::reduce(ReduceOp op, const Tensor& x, AxisSplit axis, const Tensor& out) const {
  // With many columns, a thread for each reads them coalesced, and still fills the GPU.
  const bool by_columns = axis.inner >= 32 && out.size() >= int64_t{processors_} * 32;
  stream()->launch(reduce_kernel(x.dtype()),
                   shape_for_groups(out.size(), by_columns ? 1 : axis.size),
                   {op, raw(x), out.size(), axis.size, axis.inner, raw(out)});
}

void CudaBackend::top_k(const Tensor& x, const Tensor& indices) const {
  const int64_t width = x.shape(-1);
  const int64_t rows = x.size() / width;
  stream()->launch(top_k_kernel(x.dtype()), shape_for_groups(rows, width),
                   {raw(x), rows, width, indices.shape(-1), raw<int64_t>(indices)});
}

void CudaBackend::scatter_add(const Tensor& values, const Tensor& indices, AxisSplit axis,
                              const Tensor& out) const {
  const Tensor wide = cast(indices, DType::int64);
  const int64_t columns = axis.outer * axis.inner;
  stream()->launch(
      scatter_add_kernel(out.dtype()), shape_for(columns),
      {raw(values), raw<int64_t>(wide), columns, wide.size(), axis.size, axis.inner, raw(out)});
}

void CudaBackend::softmax(const Tensor& x, bool logarithm, const Tensor& out) const {
  normalize(*stream(), {logarithm ? Normalization::log_softmax : Normalization::softmax}, x, out);
}

void CudaBackend::layer_norm(const Tensor& x, const LayerNormOptions& options,
                             const Tensor& out) const {
  normalize(*stream(),
            {Normalization::layer_norm, raw_or_null(options.scale), raw_or_null(options.offset),
             options.epsilon},
            x, out);
}

}  // namespace nestrnn::internal::cuda
