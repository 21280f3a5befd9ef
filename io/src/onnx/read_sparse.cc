#include <cstring>

#include "core/internal/tensor_access.h"
#include "io/src/onnx/wire.h"

namespace nestrnn::internal::onnx {
namespace {

// `indices` has shape [values], for indices into the flattened tensor, or [values, rank].
Tensor to_dense(const Tensor& values, const Tensor& indices, const Shape& shape) {
  const bool is_flat = indices.rank() == 1;
  const Shape sizes = is_flat ? Shape{shape.elements()} : shape;
  const Shape expected = is_flat ? Shape{values.size()} : Shape{values.size(), shape.rank()};
  if (indices.dtype() != DType::int64 || indices.shape() != expected)
    fail(ErrorCode::bad_file, "expected int64{} as its indices, got {}", expected, indices);
  Tensor dense = Tensor::empty(shape, values.dtype());
  std::fill_n(raw<char>(dense), byte_size(dense), 0);
  const int64_t width = size_of(values.dtype());
  const int64_t* index = raw<int64_t>(indices);
  for (int64_t i = 0; i < values.size(); ++i) {
    int64_t position = 0;
    for (const int64_t size : sizes) {
      if (*index < 0 || *index >= size)
        fail(ErrorCode::bad_file, "index {} is out of range for a size of {}", *index, size);
      position = position * size + *index++;
    }
    std::memcpy(raw<char>(dense) + position * width, raw<char>(values) + i * width, width);
  }
  return dense;
}

}  // namespace

Tensor read_sparse_tensor(Message message, TensorSource& source, std::string& name) {
  Tensor values;
  Tensor indices = Tensor::empty({0}, DType::int64);
  std::string indices_name;
  std::vector<int64_t> sizes;
  while (message.next()) {
    switch (message.field()) {
      case 1: values = read_tensor(message.message(), source, name); break;
      case 2: indices = read_tensor(message.message(), source, indices_name); break;
      case 3: message.add_to(sizes); break;
      default: message.skip();
    }
  }
  return with_context(fmt::format("sparse tensor '{}'", printable(name)), [&] {
    if (!values.defined()) fail(ErrorCode::bad_file, "it has no values");
    const Shape shape(sizes);
    source.budget.spend(shape.elements() * size_of(values.dtype()));
    return to_dense(values, indices, shape);
  });
}

}  // namespace nestrnn::internal::onnx
