#include "cuda/src/kernels/rows.h"

#include <algorithm>

#include "core/internal/tensor_access.h"
#include "cuda/src/cuda_backend.h"

namespace nestrnn::internal::cuda {
namespace {

// Memory moves in sectors of 32 bytes, so scattered rows narrower than that waste bandwidth.
constexpr int64_t kMinUntiledRowBytes = 32;
// A tile with fewer rows along either axis would be mostly empty.
constexpr int64_t kMinTiledRows = 8;

// Fills the table leaf by leaf, and launches whenever it is full, and at the end.
class RowTable {
 public:
  RowTable(Stream& stream, RowMove move, const Tensor& indices) : stream_(stream), move_(move) {
    args_.indices = raw_or_null(indices);
    args_.indices_are_int64 = indices.defined() && indices.dtype() == DType::int64;
    args_.status = stream.status();
  }

  // Adds a leaf. A row is all the axes of `in` after `axis`.
  void add(const Tensor& in, const Tensor& other, const Tensor& out, int axis, int64_t columns,
           int64_t source_rows) {
    const int64_t bytes = byte_size(move_ == RowMove::scatter ? in : out);
    if (bytes == 0) return;
    const int64_t row_bytes = split_at(in.shape(), axis).inner * size_of(in.dtype());
    auto alignments = static_cast<uintptr_t>(row_bytes | 16);
    for (const Tensor* tensor : {&in, &other, &out})
      alignments |= reinterpret_cast<uintptr_t>(raw_or_null(*tensor));
    const auto unit = static_cast<int32_t>(alignments & -alignments);
    const bool tiled = move_ == RowMove::swap && row_bytes < kMinUntiledRowBytes &&
                       std::min(columns, source_rows) >= kMinTiledRows;
    const int64_t units = bytes / unit;
    args_.leaves[args_.leaf_count++] = {
        raw(in), raw_or_null(other), raw(out), shape_.blocks, units, row_bytes / unit,
        columns, source_rows,        unit,     tiled};
    if (tiled) {
      shape_.blocks += ceil_div(columns, kTileRows) * ceil_div(source_rows, kTileRows);
      shape_.shared_bytes = std::max(shape_.shared_bytes, kTileRows * (kTileRows + 1) * row_bytes);
    } else {
      shape_.blocks += ceil_div(units, kThreads * kUnitsPerThread);
    }
    if (args_.leaf_count == kLeavesPerLaunch) launch();
  }

  void launch() {
    if (args_.leaf_count > 0) stream_.launch(row_kernel(move_), shape_, args_);
    args_.leaf_count = 0;
    shape_ = {0};
  }

 private:
  Stream& stream_;
  RowMove move_;
  RowArgs args_{};
  LaunchShape shape_{0};
};

// Calls `add(table, in, out, i)` to add each leaf to the table, and launches.
template <class Add>
void move_rows(Stream& stream, RowMove move, const Tensor& indices, Leaves leaves, const Add& add) {
  RowTable table(stream, move, indices);
  for (size_t i = 0; i < leaves.in.size(); ++i) add(table, leaves.in[i], leaves.out[i], i);
  table.launch();
}

}  // namespace

void CudaBackend::select_rows(const Tensor& condition, Leaves leaves,
                              std::span<const Tensor> other) const {
  move_rows(*stream(), RowMove::select, condition, leaves,
            [&](RowTable& table, const Tensor& in, const Tensor& out, size_t i) {
              table.add(in, other[i], out, 0, 1, in.shape(0));
            });
}

void CudaBackend::gather(const Tensor& indices, int axis, Leaves leaves) const {
  move_rows(*stream(), RowMove::gather, indices, leaves,
            [&](RowTable& table, const Tensor& in, const Tensor& out, size_t) {
              table.add(in, {}, out, axis, indices.size(), in.shape(axis));
            });
}

void CudaBackend::scatter_rows(const Tensor& indices, Leaves leaves) const {
  move_rows(*stream(), RowMove::scatter, indices, leaves,
            [&](RowTable& table, const Tensor& in, const Tensor& out, size_t) {
              table.add(in, {}, out, 0, indices.size(), in.shape(0));
            });
}

void CudaBackend::swap_leading_axes(Leaves leaves) const {
  move_rows(*stream(), RowMove::swap, {}, leaves,
            [](RowTable& table, const Tensor& in, const Tensor& out, size_t) {
              table.add(in, {}, out, 1, in.shape(0), in.shape(1));
            });
}

void CudaBackend::reverse_sequence(const Tensor& lengths, Leaves leaves) const {
  move_rows(*stream(), RowMove::reverse, lengths, leaves,
            [](RowTable& table, const Tensor& in, const Tensor& out, size_t) {
              table.add(in, {}, out, 1, in.shape(1), in.shape(0));
            });
}

}  // namespace nestrnn::internal::cuda
