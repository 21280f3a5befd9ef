#include <algorithm>

#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "core/internal/trace.h"
#include "nestrnn/core/ops.h"
#include "rnn/internal/run.h"

namespace nestrnn::internal {

void Lengths::assign(const Tensor& lengths, int64_t steps, int64_t batch) {
  steps_ = shortest_ = longest_ = steps;
  batch_ = batch;
  rows_.clear();
  mask_ = batched_ = {};
  if (!lengths.defined()) return;
  check_lengths(lengths, batch);
  if (is_traced(lengths)) return assign_batched(lengths);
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
  if (batch > 0) {
    longest_ = rows_.front().length;
    shortest_ = rows_.back().length;
  }
  if (is_full()) rows_.clear();
}

void Lengths::assign_batched(const Tensor& lengths) {
  longest_ = 0;
  for (int64_t i = 0;
       const int64_t length : cast(all_examples(lengths), DType::int64).to_vector<int64_t>()) {
    check_length(length, i++ % batch_, steps_);
    shortest_ = std::min(shortest_, length);
    longest_ = std::max(longest_, length);
  }
  batched_ = cast(lengths, DType::int64);
  mask_ = less(expand_dims(arange(steps_, DType::int64, lengths.device()), 1), batched_);
}

void Lengths::assign_mask(const Tensor& mask) {
  assign({}, mask.shape(0), mask.shape(1));
  mask_ = mask;
  shortest_ = 0;
}

Tensor Lengths::live(Device device) const {
  if (mask_.defined()) return mask_.to(device);
  return less(expand_dims(arange(steps_), 1), spans(Device::cpu())).to(device);
}

Tensor Lengths::spans(Device device) const {
  if (batched_.defined()) return batched_.to(device);
  Tensor lengths = Tensor::empty({batch_}, DType::int64);
  const std::span<int64_t> values = lengths.mutable_data<int64_t>();
  std::ranges::fill(values, steps_);
  for (const auto [row, length] : rows_) values[row] = length;
  return lengths.to(device);
}

}  // namespace nestrnn::internal
