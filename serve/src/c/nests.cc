#include "serve/src/c/nests.h"

#include <algorithm>

#include "nest/internal/checks.h"

namespace nestrnn::internal::c {
namespace {

void check_count(std::string_view name, const Structure& structure, size_t count) {
  require(count == structure.leaf_count(), "{}: expected {} tensors, got {}", name,
          structure.leaf_count(), count);
}

}  // namespace

Nest<Tensor> nest_from(std::string_view name, const Structure& structure,
                       nestrnn_tensor* const* handles, size_t count) {
  check_count(name, structure, count);
  detail::SmallVector<Tensor> leaves;
  for (const nestrnn_tensor* handle : array_of(handles, count, name))
    leaves.emplace_back(optional_tensor(handle));
  return {structure, std::move(leaves)};
}

Nest<Tensor> inputs_from(const Model& model, nestrnn_tensor* const* handles, size_t count) {
  Nest<Tensor> inputs = nest_from("inputs", detail::input_specs(model).structure(), handles, count);
  for (const nestrnn_tensor* handle : std::span(handles, count)) deref(handle, "each input");
  return inputs;
}

OutputSlots::OutputSlots(std::string_view name, const Structure& structure,
                         nestrnn_tensor** handles, size_t count, Nest<Tensor>& nest)
    : handles_(array_of(handles, count, name)), nest_(nest) {
  check_count(name, structure, count);
  for (const nestrnn_tensor* handle : handles_) {
    require(
        handle == nullptr || (handle->value.defined() && std::ranges::count(handles_, handle) == 1),
        "{}: one tensor is given for two results", name);
    new_handles_.emplace_back(handle == nullptr ? std::make_unique<nestrnn_tensor>() : nullptr);
  }
  nest = none_like(structure);
  for (size_t i = 0; i < count; ++i) {
    if (handles_[i] != nullptr) nest.leaves()[i] = std::move(handles_[i]->value);
  }
}

OutputSlots::~OutputSlots() {
  for (size_t i = 0; i < handles_.size(); ++i) {
    if (handles_[i] != nullptr) handles_[i]->value = std::move(nest_.leaves()[i]);
  }
}

void OutputSlots::commit() noexcept {
  for (size_t i = 0; i < handles_.size(); ++i) {
    if (handles_[i] == nullptr) handles_[i] = new_handles_[i].release();
  }
}

}  // namespace nestrnn::internal::c
