#include "rnn/src/cells/named_weights.h"

#include "nestrnn/core/elementwise.h"
#include "nestrnn/rnn/compile.h"
#include "rnn/internal/weights.h"

namespace nestrnn::internal {

bool NamedWeights::has(const std::string& name) const {
  return weights_.tensors.contains(weights_.prefix + name);
}

Tensor NamedWeights::take(const std::string& name, const Shape& shape) {
  const std::string full_name = weights_.prefix + name;
  require(has(name), "{}: the weight {} is missing", cell_, printable(full_name));
  const Tensor& given = weights_.tensors.at(full_name);
  require(given.defined() && is_floating(given.dtype()) && given.size() > 0,
          "{}: {}: expected floats, got {}", cell_, printable(full_name), given);
  Tensor weight = owned(given.dtype() == DType::float64 ? given : cast(given, DType::float32));
  if (!first_.defined()) first_ = weight;
  check_weight(fmt::format("{}: {}", cell_, printable(full_name)), weight, shape, first_);
  taken_.insert(full_name);
  return weight;
}

Tensor NamedWeights::take_optional(const std::string& name, const Shape& shape) {
  return has(name) ? take(name, shape) : Tensor();
}

Linear NamedWeights::linear(const std::string& name, int64_t outputs, int64_t inputs) {
  const Tensor weight = take(name + ".weight", {outputs, inputs});
  return Linear(weight, take_optional(name + ".bias", {weight.shape(0)}));
}

int64_t NamedWeights::divide_exactly(std::string_view what, int64_t whole, int64_t parts) const {
  require(whole > 0 && parts > 0 && whole % parts == 0, "{}: {}: {} does not divide into {} parts",
          cell_, what, whole, parts);
  return whole / parts;
}

Cell NamedWeights::cell(CellSpec spec, Cell::StepFunction step) const {
  for (const auto& [name, tensor] : weights_.tensors) {
    require(!name.starts_with(weights_.prefix) || taken_.contains(name),
            "{}: it has no use for the weight {}; set a prefix, or leave that out", cell_,
            printable(name));
  }
  return compile(Cell(std::move(spec), std::move(step)));
}

}  // namespace nestrnn::internal
