#include "data.h"

#include <cmath>

#include "nestrnn/core/ops.h"
#include "nestrnn/io/initial_state.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/nest/specs.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

// Accepts floats of any width.
bool fits(const Shape& shape, const Tensor& array) {
  return is_floating(array.dtype()) && TensorSpec(shape, array.dtype()).accepts(array);
}

}  // namespace

Tensor take(Arrays& arrays, const std::string& name) {
  const auto node = arrays.extract(name);
  return node ? node.mapped() : Tensor();
}

Tensor checked_cast(const std::string& name, const Tensor& array, DType dtype) {
  if (array.dtype() == dtype) return array;
  Tensor result = cast(array, dtype);
  if (!is_floating(dtype)) {
    if (is_floating(array.dtype()) && dtype != DType::boolean) {
      const Tensor real = cast(array, DType::float64);
      const Tensor whole = cast(real, DType::int64);
      if (reduce_all(less(abs(real), 0x1p63)).item<bool>() &&
          reduce_all(equal(cast(whole, DType::float64), real)).item<bool>())
        return checked_cast(name, whole, dtype);
      refuse(fmt::format("{}: expected whole numbers for {}, got others", name, to_string(dtype)));
    }
    if (dtype == DType::boolean) {
      refuse(fmt::format("{}: expected {}, got {}; save it in that dtype", name, to_string(dtype),
                         to_string(array.dtype())));
    }
    const Tensor given = reshape(cast(array, DType::int64), {array.size()});
    const Tensor is_lost = not_equal(reshape(cast(result, DType::int64), {array.size()}), given);
    if (!reduce_any(is_lost).item<bool>()) return result;
    refuse(fmt::format("{}: {} can't hold the value {}", name, to_string(dtype),
                       gather(given, argmax(cast(is_lost, DType::int32))).item<int64_t>()));
  }
  const auto is_infinite = [](const Tensor& x) {
    return equal(abs(cast(x, DType::float64)), HUGE_VAL);
  };
  if (reduce_any(not_equal(is_infinite(result), is_infinite(array))).item<bool>())
    refuse(fmt::format("{}: a value is too large for {}", name, to_string(dtype)));
  return result;
}

Tensor take_input(Arrays& arrays, const Model& model, bool batch_major) {
  if (!arrays.contains("input")) refuse("expected an array named input, got " + names_of(arrays));
  const Tensor input = take(arrays, "input");
  const Shape step = model.cell().spec().input.value_or(per_row({kUnknown})).leaf().shape();
  if (step.rank() == 1) {
    if (input.rank() != 2 || is_floating(input.dtype()) || input.dtype() == DType::boolean) {
      refuse(fmt::format("input: expected integer ids [{}] for the embedding, got {}",
                         batch_major ? "batch, steps" : "steps, batch", brief(input)));
    }
    return cast(input, DType::int64);
  }
  const int64_t features = step[1];
  if (!fits({kUnknown, kUnknown, features}, input)) {
    refuse(fmt::format("input: expected floats [{}, {} features], got {}",
                       batch_major ? "batch, steps" : "steps, batch", features, brief(input)));
  }
  return checked_cast("input", input, DType::float32);
}

Tensor to_time_major(const Tensor& x) {
  return x.rank() == 2 ? transpose(x) : transpose(x, {1, 0, 2});
}

Nest<Tensor> take_state(Arrays& arrays, const Model& model, const Nest<Tensor>& start) {
  auto next_name = model.state_names().begin();
  const auto take_leaf = [&](const Tensor& default_leaf) {
    const std::string& name = *next_name++;
    const Tensor leaf = take(arrays, name);
    if (!leaf.defined()) return default_leaf;
    if (!fits(default_leaf.shape(), leaf)) {
      refuse(fmt::format("{}: expected {} for {} row{}, got {}", name, brief(default_leaf),
                         default_leaf.shape(0), default_leaf.shape(0) == 1 ? "" : "s",
                         brief(leaf)));
    }
    return checked_cast(name, leaf, DType::float32).to(default_leaf.device());
  };
  return map_structure(take_leaf, start);
}

void refuse_unused(const Arrays& arrays, const std::string& known) {
  if (!arrays.empty())
    refuse(fmt::format("there is no use for {}; expected only {}", names_of(arrays), known));
}

TrainableInitialState read_initial_state(const std::string& path, const Model& model,
                                         const LoadOptions& options) {
  TrainableInitialState zero(model.cell(), {.device = options.device});
  if (path.empty()) return zero;
  ArrayFile file = read_arrays(path, {.limits = options.limits});
  if (file.metadata.contains("nestrnn.nest.version")) {
    const TrainableInitialState saved = load_initial_state(path, {options.device, options.limits});
    return about(path + " is not for this model", [&] {
      return TrainableInitialState(convert_to_signature(model.cell().spec().state, saved.values()),
                                   saved.mask());
    });
  }
  return about(path, [&] {
    file.arrays.erase("output");
    if (file.arrays.empty()) refuse("expected a state, got none");
    const Nest<Tensor> values = take_state(file.arrays, model, zero.values());
    refuse_unused(file.arrays, fmt::format("{}", fmt::join(model.state_names(), ", ")));
    return TrainableInitialState(values);
  });
}

}  // namespace nestrnn::cli
