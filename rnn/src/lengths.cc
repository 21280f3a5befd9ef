#include <algorithm>

#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "rnn/internal/run.h"

namespace nestrnn::internal {

void Lengths::assign(const Tensor& lengths, int64_t steps, int64_t batch) {
  steps_ = steps;
  batch_ = batch;
  rows_.clear();
  if (!lengths.defined()) return;
  check_lengths(lengths, batch);
  const Tensor host = lengths.to(Device::cpu());
  rows_.reserve(batch);
  for (int64_t row = 0; row < batch; ++row) {
    const int64_t at = row * host.strides()[0];
    const int64_t length =
        host.dtype() == DType::int32 ? raw<int32_t>(host)[at] : raw<int64_t>(host)[at];
    check_length(length, row, steps);
    rows_.push_back({row, length});
  }
  std::ranges::sort(rows_, [](RowLength a, RowLength b) {
    return a.length != b.length ? a.length > b.length : a.row < b.row;
  });
  if (shortest() == steps) rows_.clear();
}

Tensor Lengths::to_tensor(Device device) const {
  Tensor lengths = Tensor::empty({batch_}, DType::int64);
  const std::span<int64_t> values = lengths.mutable_data<int64_t>();
  std::ranges::fill(values, steps_);
  for (const auto [row, length] : rows_) values[row] = length;
  return lengths.to(device);
}

}  // namespace nestrnn::internal
