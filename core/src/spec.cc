#include "nestrnn/core/spec.h"

#include <algorithm>
#include <ostream>

#include "core/internal/check.h"

namespace nestrnn {

TensorSpec::TensorSpec(const Shape& shape, DType dtype) : shape_(shape), dtype_(dtype) {
  for (const int64_t size : shape) {
    internal::require(size >= kUnknown, "TensorSpec: shape {} has a negative size", shape);
  }
}

TensorSpec TensorSpec::any_rank(DType dtype) {
  TensorSpec spec({}, dtype);
  spec.has_rank_ = false;
  return spec;
}

void TensorSpec::fail_rank() const {
  internal::fail(ErrorCode::invalid_argument, "expected a spec of known rank, got {}", *this);
}

bool TensorSpec::accepts(const Tensor& tensor) const {
  return tensor.defined() && tensor.dtype() == dtype_ &&
         (!has_rank_ || std::ranges::equal(shape_, tensor.shape(), internal::sizes_agree));
}

TensorSpec spec_of(const Tensor& tensor) { return TensorSpec(tensor.shape(), tensor.dtype()); }

TensorSpec per_row(const Shape& row, DType dtype) {
  return TensorSpec(row.with_axis(0, kUnknown), dtype);
}

std::string to_string(const TensorSpec& spec) {
  if (!spec.has_rank()) return fmt::format("{}[...]", spec.dtype());
  std::string sizes;
  for (const int64_t size : spec.shape()) {
    if (!sizes.empty()) sizes += ',';
    sizes += size == kUnknown ? "?" : std::to_string(size);
  }
  return fmt::format("{}[{}]", spec.dtype(), sizes);
}

std::ostream& operator<<(std::ostream& out, const TensorSpec& spec) {
  return out << to_string(spec);
}

}  // namespace nestrnn
