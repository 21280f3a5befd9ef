// Converts sparse and ragged tensors to and from dense ones. Each conversion is one gather, with
// indices computed on the host.
#include "nestrnn/nest/composites.h"

#include <algorithm>
#include <numeric>

#include "core/internal/check.h"
#include "core/internal/row_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn {

using namespace internal;

namespace {

std::vector<int64_t> integers_of(const Tensor& x) {
  return cast(x, DType::int64).to_vector<int64_t>();
}

Tensor as_tensor(const std::vector<int64_t>& values, const Shape& shape, Device device) {
  return Tensor::of<int64_t>(values, shape).to(device);
}

// Gathers rows of `values`. An index one past the last row gives a row of `filler`.
Tensor gather_or_fill(const Tensor& values, const Tensor& flat_indices, Scalar filler) {
  const Tensor extra =
      full(values.shape().without_axis(0).with_axis(0, 1), filler, values.dtype(), values.device());
  return gather(concat({values, extra}, 0), flat_indices.to(values.device()));
}

Padded pad_rows(const Tensor& values, const Tensor& row_splits, Scalar padding) {
  const std::vector<int64_t> splits = integers_of(row_splits);
  require(splits.front() == 0 && splits.back() == values.shape(0) && std::ranges::is_sorted(splits),
          "RaggedTensor: expected splits that rise from 0 to {}, got {}", values.shape(0),
          to_string(row_splits));
  std::vector<int64_t> lengths(splits.size() - 1);
  std::transform(splits.begin() + 1, splits.end(), splits.begin(), lengths.begin(), std::minus<>());
  const Shape shape{std::ssize(lengths), lengths.empty() ? 0 : std::ranges::max(lengths)};
  std::vector<int64_t> flat_indices(shape.elements(), values.shape(0));
  for (int64_t row = 0; row < shape[0]; ++row) {
    const auto start = flat_indices.begin() + row * shape[1];
    std::iota(start, start + lengths[row], splits[row]);
  }
  return {gather_or_fill(values, Tensor::of<int64_t>(flat_indices, shape), padding),
          as_tensor(lengths, {shape[0]}, row_splits.device())};
}

}  // namespace

SparseTensor::SparseTensor(Tensor indices, Tensor values, Tensor dense_shape)
    : indices_(std::move(indices)),
      values_(std::move(values)),
      dense_shape_(std::move(dense_shape)) {
  require(values_.defined() && values_.rank() == 1,
          "SparseTensor: values: expected one axis, got {}", values_);
  require(TensorSpec({kUnknown}, DType::int64).accepts(dense_shape_),
          "SparseTensor: dense_shape: expected int64[?], got {}", dense_shape_);
  const TensorSpec expected({values_.size(), dense_shape_.size()}, DType::int64);
  require(expected.accepts(indices_), "SparseTensor: indices: expected {}, got {}", expected,
          indices_);
}

SparseTensor SparseTensor::from_dense(const Tensor& dense) {
  const Shape& shape = dense.shape();
  const std::vector<bool> present = cast(dense, DType::boolean).to_vector<bool>();
  std::vector<int64_t> flat_indices;
  std::vector<int64_t> indices;
  for (int64_t flat_index = 0; flat_index < dense.size(); ++flat_index) {
    if (!present[flat_index]) continue;
    flat_indices.push_back(flat_index);
    for (int64_t stride = dense.size(); const int64_t size : shape)
      indices.push_back(flat_index / (stride /= size) % size);
  }
  const Device device = dense.device();
  return {as_tensor(indices, {std::ssize(flat_indices), shape.rank()}, device),
          gather(reshape(dense, {dense.size()}),
                 as_tensor(flat_indices, {std::ssize(flat_indices)}, device)),
          as_tensor({shape.begin(), shape.end()}, {shape.rank()}, device)};
}

Tensor SparseTensor::to_dense(Scalar default_value) const {
  const Shape shape(integers_of(dense_shape_));
  const std::vector<int64_t> indices = integers_of(indices_);
  const int64_t count = values_.size();
  Tensor flat_indices = full({shape.elements()}, count, DType::int64);
  const std::span<int64_t> sources = flat_indices.mutable_data<int64_t>();
  for (int64_t i = 0; i < count; ++i) {
    const Shape index(std::span<const int64_t>(indices).subspan(i * shape.rank(), shape.rank()));
    int64_t flat_index = 0;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      require(0 <= index[axis] && index[axis] < shape[axis],
              "SparseTensor: index {} is out of range for shape {}", index, shape);
      flat_index = flat_index * shape[axis] + index[axis];
    }
    require(std::exchange(sources[flat_index], i) == count, "SparseTensor: index {} is given twice",
            index);
  }
  return gather_or_fill(values_, reshape(flat_indices, shape), default_value);
}

RaggedTensor::RaggedTensor(Tensor flat_values, std::vector<Tensor> nested_row_splits)
    : flat_values_(std::move(flat_values)), nested_row_splits_(std::move(nested_row_splits)) {
  require(flat_values_.defined() && flat_values_.rank() > 0,
          "RaggedTensor: flat_values: expected a tensor with rows, got {}", flat_values_);
  require(!nested_row_splits_.empty(), "RaggedTensor: expected splits for at least one axis");
  for (const Tensor& splits : nested_row_splits_) {
    require(
        splits.defined() && is_integer(splits.dtype()) && splits.rank() == 1 && splits.size() > 0,
        "RaggedTensor: splits: expected integers [rows + 1], got {}", splits);
  }
}

RaggedTensor RaggedTensor::from_padded(const Padded& padded) {
  const Tensor& values = padded.values;
  require(values.defined() && values.rank() >= 2,
          "RaggedTensor: expected values [rows, steps, ...], got {}", values);
  const int64_t rows = values.shape(0);
  const int64_t steps = values.shape(1);
  if (padded.lengths.defined()) check_lengths(padded.lengths, rows);
  std::vector<int64_t> splits{0};
  std::vector<int64_t> flat_indices;
  for (const int64_t length :
       padded.lengths.defined() ? integers_of(padded.lengths) : std::vector(rows, steps)) {
    const int64_t row = std::ssize(splits) - 1;
    check_length(length, row, steps);
    for (int64_t t = 0; t < length; ++t) flat_indices.push_back(row * steps + t);
    splits.push_back(std::ssize(flat_indices));
  }
  return {gather(merge_leading_axes(values),
                 as_tensor(flat_indices, {std::ssize(flat_indices)}, values.device())),
          {as_tensor(splits, {rows + 1}, values.device())}};
}

Padded RaggedTensor::to_padded(Scalar padding) const {
  Padded padded{flat_values_, {}};
  for (size_t axis = nested_row_splits_.size(); axis-- > 0;)
    padded = pad_rows(padded.values, nested_row_splits_[axis], padding);
  return padded;
}

}  // namespace nestrnn
