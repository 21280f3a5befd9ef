#include "data.h"

#include "nestrnn/core/elementwise.h"
#include "nestrnn/io/initial_state.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/specs.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

// Floats of any width will do.
bool fits(const Shape& shape, const Tensor& array) {
  return is_floating(array.dtype()) && TensorSpec(shape, array.dtype()).accepts(array);
}

}  // namespace

void refuse(const std::string& message) { throw Error(ErrorCode::invalid_argument, message); }

Tensor take(Arrays& arrays, const std::string& name) {
  const auto node = arrays.extract(name);
  return node ? node.mapped() : Tensor();
}

Tensor take_input(Arrays& arrays, const Model& model, bool batch_major) {
  if (!arrays.contains("input")) refuse("expected an array named input, got " + names_of(arrays));
  const Tensor input = take(arrays, "input");
  const int64_t features =
      model.cell().spec().input.value_or(per_row({kUnknown})).leaf().shape()[1];
  if (!fits({kUnknown, kUnknown, features}, input)) {
    refuse(fmt::format("input: expected floats [{}, {} features], got {}",
                       batch_major ? "batch, steps" : "steps, batch", features, brief(input)));
  }
  return cast(input, DType::float32);
}

Nest<Tensor> take_state(Arrays& arrays, const Model& model, int64_t rows) {
  auto name = model.state_names().begin();
  const auto take_leaf = [&](const TensorSpec& spec) {
    const Shape shape{rows, spec.shape()[1]};
    const Tensor leaf = take(arrays, *name);
    if (leaf.defined() && !fits(shape, leaf)) {
      refuse(fmt::format("{}: expected {} for {} row{}, got {}", *name,
                         to_string(TensorSpec(shape)), rows, rows == 1 ? "" : "s", brief(leaf)));
    }
    ++name;
    return leaf.defined() ? cast(leaf, DType::float32) : leaf;
  };
  return map_structure(take_leaf, model.cell().spec().state);
}

void refuse_others(const Arrays& arrays, const std::string& known) {
  if (!arrays.empty())
    refuse(fmt::format("there is no use for {}; expected only {}", names_of(arrays), known));
}

Nest<Tensor> read_initial_state(const std::string& path, const Model& model) {
  ArrayFile file = read_arrays(path);
  if (file.metadata.contains("nestrnn.nest.version")) {
    const Nest<Tensor> values = load_initial_state(path).values();
    return about(path + " is not for this model",
                 [&] { return convert_to_signature(model.cell().spec().state, values); });
  }
  return about(path, [&] {
    file.arrays.erase("output");
    if (file.arrays.empty()) refuse("expected a state, got none");
    Nest<Tensor> state = take_state(file.arrays, model, 1);
    refuse_others(file.arrays, fmt::format("{}", fmt::join(model.state_names(), ", ")));
    return state;
  });
}

}  // namespace nestrnn::cli
