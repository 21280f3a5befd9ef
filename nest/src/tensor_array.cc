#include "nestrnn/nest/tensor_array.h"

#include <algorithm>

#include "nest/internal/checks.h"
#include "nest/internal/sequences.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/specs.h"

namespace nestrnn {

using namespace internal;

namespace {

void check_index(int64_t index, int64_t size) {
  require(0 <= index && index < size, "TensorArray: index {} is out of range for a size of {}",
          index, size);
}

}  // namespace

TensorArray::TensorArray(int64_t size, TensorArrayOptions options) : options_(std::move(options)) {
  require(size >= 0, "TensorArray: expected a size of 0 or more, got {}", size);
  elements_.resize(Shape{size}.elements());
}

TensorArray TensorArray::unstack(const Nest<Tensor>& values) {
  const int64_t size = count_rows("TensorArray: values", values);
  TensorArray array(size, {.element_spec = remove_batch_axis(specs_of(values)),
                           .device = values.leaves()[0].device()});
  std::ranges::move(unstack_nest(values, size), array.elements_.begin());
  if (size > 0) array.first_written_ = array.elements_[0];
  return array;
}

void TensorArray::write(int64_t index, const Nest<Tensor>& value) {
  if (index < 0 || !options_.dynamic_size) check_index(index, size());
  constexpr std::string_view kRoot = "TensorArray: value";
  if (options_.element_spec) check_accepts(kRoot, *options_.element_spec, value);
  if (first_written_) check_alike(kRoot, *first_written_, value, ErrorCode::type_mismatch);
  if (index >= size()) elements_.resize(Shape{index}.elements() + 1);
  elements_[index] = compact(value);
  if (!first_written_) first_written_ = elements_[index];
}

Nest<Tensor> TensorArray::read(int64_t index) const {
  check_index(index, size());
  const std::optional<Nest<Tensor>>& element = elements_[index];
  return element ? *element : zeros();
}

Nest<Tensor> TensorArray::stack() const {
  if (size() == 0) return empty_stack_like(zeros());
  std::vector<Nest<Tensor>> parts;
  parts.reserve(size());
  for (int64_t i = 0; i < size(); ++i) parts.push_back(read(i));
  return stack_nests("TensorArray: elements", parts);
}

Nest<Tensor> TensorArray::zeros() const {
  if (first_written_)
    return map_structure([](const Tensor& x) { return x.defined() ? zeros_like(x) : x; },
                         *first_written_);
  const auto is_known = [](const TensorSpec& spec) {
    return spec.has_rank() && std::ranges::count(spec.shape(), kUnknown) == 0;
  };
  if (!options_.element_spec || !std::ranges::all_of(options_.element_spec->leaves(), is_known)) {
    fail(
        ErrorCode::invalid_argument,
        "TensorArray: nothing has been written, so it needs an element_spec with every size known");
  }
  return map_structure(
      [&](const TensorSpec& spec) {
        return nestrnn::zeros(spec.shape(), spec.dtype(), options_.device);
      },
      *options_.element_spec);
}

}  // namespace nestrnn
