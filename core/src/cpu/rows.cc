#include <algorithm>
#include <cstring>

#include "core/internal/check.h"
#include "core/internal/dispatch.h"
#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/cpu_backend.h"

namespace nestrnn::internal {
namespace {

// Calls `visit(leaf, in, out, split)` for each leaf with a result; the inner size is in bytes.
template <class Visit>
void for_each_leaf(Leaves leaves, int axis, const Visit& visit) {
  for (size_t i = 0; i < leaves.in.size(); ++i) {
    const Tensor& in = leaves.in[i];
    if (leaves.out[i].size() == 0) continue;
    AxisSplit bytes = split_at(in.shape(), axis);
    bytes.inner *= size_of(in.dtype());
    visit(i, raw(in), raw(leaves.out[i]), bytes);
  }
}

constexpr size_t kRowsAhead = 4;

// The processor prefetches a long row by itself, but can't guess where the next one starts.
void prefetch(const std::byte* row, int64_t bytes) {
  for (int64_t at = 0; at < std::min<int64_t>(bytes, 1024); at += 64) __builtin_prefetch(row + at);
}

// Rows whose size is a power of two up to kBytes, such as one element of a tile, are copied without
// a call to memcpy. Returns false for any other size.
template <int64_t kBytes = 64>
bool gather_short_rows(const auto& index_values, const std::byte* in, AxisSplit bytes,
                       std::byte* out) {
  if constexpr (kBytes > 1) {
    if (bytes.inner < kBytes) return gather_short_rows<kBytes / 2>(index_values, in, bytes, out);
  }
  if (bytes.inner != kBytes) return false;
  for (int64_t block = 0; block < bytes.outer; ++block, in += bytes.size * kBytes) {
    for (const int64_t index : index_values) {
      std::memcpy(out, in + index * kBytes, kBytes);
      out += kBytes;
    }
  }
  return true;
}

template <class Visit>
void visit_values(const Tensor& integers, const Visit& visit) {
  visit_integer(integers.dtype(), [&]<class T>(T) { visit(integers.data<T>()); });
}

}  // namespace

void CpuBackend::select_rows(const Tensor& condition, Leaves leaves,
                             std::span<const Tensor> other) const {
  const bool* chosen = raw<bool>(condition);
  for_each_leaf(leaves, 0, [&](size_t leaf, const std::byte* in, std::byte* out, AxisSplit bytes) {
    const std::byte* otherwise = raw_or_null(other[leaf]);
    for (int64_t row = 0, at = 0; row < bytes.size; ++row, at += bytes.inner) {
      if (const std::byte* from = chosen[row] ? in : otherwise) {
        std::memcpy(out + at, from + at, bytes.inner);
      } else {
        std::memset(out + at, 0, bytes.inner);
      }
    }
  });
}

void CpuBackend::gather(const Tensor& indices, int axis, Leaves leaves) const {
  visit_values(indices, [&](auto index_values) {
    for (const Tensor& in : leaves.in) {
      const int64_t size = in.shape(axis);
      for (const int64_t index : index_values) {
        require(0 <= index && index < size, "index {} is out of range for axis {} of {}", index,
                axis, in);
      }
    }
    for_each_leaf(leaves, axis, [&](size_t, const std::byte* in, std::byte* out, AxisSplit bytes) {
      if (gather_short_rows(index_values, in, bytes, out)) return;
      for (int64_t block = 0; block < bytes.outer; ++block) {
        const std::byte* rows = in + block * bytes.size * bytes.inner;
        for (size_t i = 0; i < index_values.size(); ++i, out += bytes.inner) {
          if (i + kRowsAhead < index_values.size())
            prefetch(rows + index_values[i + kRowsAhead] * bytes.inner, bytes.inner);
          std::memcpy(out, rows + index_values[i] * bytes.inner, bytes.inner);
        }
      }
    });
  });
}

void CpuBackend::scatter_rows(const Tensor& indices, Leaves leaves) const {
  for_each_leaf(leaves, 0, [&](size_t, const std::byte* in, std::byte* out, AxisSplit bytes) {
    for (const int64_t row : indices.data<int64_t>()) {
      std::memcpy(out + row * bytes.inner, in, bytes.inner);
      in += bytes.inner;
    }
  });
}

void CpuBackend::scatter_add(const Tensor& values, const Tensor& indices, AxisSplit axis,
                             const Tensor& out) const {
  visit_values(indices, [&](auto index_values) {
    visit_float(out.dtype(), [&]<class T>(T) {
      const T* from = raw<T>(values);
      for (int64_t block = 0; block < axis.outer; ++block) {
        for (const int64_t index : index_values) {
          if (0 <= index && index < axis.size) {
            T* to = raw<T>(out) + (block * axis.size + index) * axis.inner;
            for (int64_t i = 0; i < axis.inner; ++i) to[i] += from[i];
          }
          from += axis.inner;
        }
      }
    });
  });
}

void CpuBackend::swap_leading_axes(Leaves leaves) const {
  for (size_t i = 0; i < leaves.in.size(); ++i) {
    if (leaves.out[i].size() > 0) copy(swap_axes(leaves.in[i], 0, 1), leaves.out[i]);
  }
}

void CpuBackend::reverse_sequence(const Tensor& lengths, Leaves leaves) const {
  visit_values(lengths, [&](auto values) {
    const int64_t steps = leaves.in[0].shape(0);
    for (int64_t row = 0; row < std::ssize(values); ++row) check_length(values[row], row, steps);
    for_each_leaf(leaves, 1, [&](size_t, const std::byte* in, std::byte* out, AxisSplit bytes) {
      for (int64_t t = 0; t < steps; ++t) {
        for (int64_t row = 0; row < bytes.size; ++row, out += bytes.inner) {
          const int64_t source = t < values[row] ? values[row] - 1 - t : t;
          std::memcpy(out, in + (source * bytes.size + row) * bytes.inner, bytes.inner);
        }
      }
    });
  });
}

}  // namespace nestrnn::internal
