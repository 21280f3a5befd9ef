#include <array>
#include <cstddef>

#include "serve/src/c/boundary.h"
#include "serve/src/c/nests.h"

using namespace nestrnn;
using namespace nestrnn::internal;
using namespace nestrnn::internal::c;

namespace {

std::optional<Activation> activation_from(int32_t number) {
  constexpr std::array kAll{Activation::tanh(),
                            Activation::sigmoid(),
                            Activation::relu(),
                            Activation::softsign(),
                            Activation::linear(),
                            Activation::hard_sigmoid(),
                            Activation::hard_sigmoid(1.0 / 6)};
  require(number >= 0 && number <= std::ssize(kAll), "there is no activation {}", number);
  return number == 0 ? std::nullopt : std::optional(kAll[number - 1]);
}

std::string name_at(const char* const* names, size_t index, std::string_view what) {
  return &deref((&deref(names, what))[index], what);
}

LoadOptions load_options_from(const nestrnn_load_options* wanted) {
  const nestrnn_load_options from =
      read_struct(wanted, "options", offsetof(nestrnn_load_options, auto_state));
  require(from.weights == NESTRNN_WEIGHTS_PYTORCH || from.weights == NESTRNN_WEIGHTS_KERAS,
          "there is no source of weights {}", from.weights);
  require(from.precision >= 0 && from.precision <= NESTRNN_PRECISION_TF32,
          "there is no precision {}", from.precision);
  LoadOptions options{.weights = static_cast<WeightSource>(from.weights),
                      .prefix = from.prefix != nullptr ? from.prefix : "",
                      .activation = activation_from(from.activation).value_or(Activation::tanh()),
                      .gate_activation = activation_from(from.gate_activation),
                      .carry_state = from.carry_state != 0,
                      .precision = static_cast<Precision>(from.precision),
                      .device = device_from(from.device),
                      .limits = limits_from(from.limits),
                      .auto_state = from.auto_state != 0,
                      .embedding = from.embedding != nullptr ? from.embedding : "",
                      .head = from.head != nullptr ? from.head : "",
                      .keep_originals = false};  // C takes no gradients
  const auto directions = array_of(from.directions, from.direction_count, "directions");
  options.directions.assign(directions.begin(), directions.end());
  for (size_t i = 0; i < from.state_count; ++i) {
    options.state.push_back({name_at(from.state_inputs, i, "state_inputs"),
                             name_at(from.state_outputs, i, "state_outputs")});
  }
  for (size_t i = 0;
       const nestrnn_tensor* value : array_of(from.bound_values, from.bound_count, "bound_values"))
    options.bound_inputs[name_at(from.bound_names, i++, "bound_names")] =
        deref(value, "bound_values").value;
  for (size_t i = 0;
       const int32_t axis : array_of(from.time_axes, from.time_axis_count, "time_axes"))
    options.time_axes[name_at(from.time_axis_names, i++, "time_axis_names")] = axis;
  for (size_t i = 0;
       const int64_t size : array_of(from.context_sizes, from.context_count, "context_sizes"))
    options.context[name_at(from.context_names, i++, "context_names")] = size;
  const auto shapes = array_of(from.state_shapes, from.state_shape_count, "state_shapes");
  const auto ranks = array_of(from.state_shape_ranks, shapes.size(), "state_shape_ranks");
  for (size_t i = 0; i < shapes.size(); ++i) {
    options.state_shapes[name_at(from.state_shape_names, i, "state_shape_names")] =
        Shape(array_of(shapes[i], ranks[i], "state_shapes"));
  }
  return options;
}

nestrnn_model* new_handle(const Model& model) {
  nestrnn_model handle{model};
  for (const auto& [key, value] : model.metadata().properties) {
    handle.keys.push_back(key.c_str());
    handle.values.push_back(value.c_str());
  }
  return new nestrnn_model(std::move(handle));
}

}  // namespace

nestrnn_status* nestrnn_model_load(const char* path, const nestrnn_load_options* options,
                                   nestrnn_model** model) {
  return guarded([&] {
    nestrnn_model*& out = deref(model, "model");
    out = new_handle(Model::load(&deref(path, "path"), load_options_from(options)));
  });
}

nestrnn_status* nestrnn_model_load_bytes(const void* bytes, size_t size,
                                         const nestrnn_load_options* options,
                                         nestrnn_model** model) {
  return guarded([&] {
    nestrnn_model*& out = deref(model, "model");
    const auto text = array_of(static_cast<const char*>(bytes), size, "bytes");
    out = new_handle(Model::load_bytes({text.data(), text.size()}, load_options_from(options)));
  });
}

void nestrnn_model_free(nestrnn_model* model) { delete model; }

nestrnn_status* nestrnn_model_describe(const nestrnn_model* model, nestrnn_model_info* info) {
  return guarded([&] {
    const Model& source = deref(model, "model").value;
    write_struct(
        {0, source.description().c_str(), source.fingerprint().c_str(), source.input_names().size(),
         source.output_names().size(), source.state_names().size()},
        info, "info");
  });
}

nestrnn_status* nestrnn_model_metadata(const nestrnn_model* model, nestrnn_metadata_info* info) {
  return guarded([&] {
    const ModelMetadata& source = deref(model, "model").value.metadata();
    write_struct(
        {0, source.producer_name.c_str(), source.producer_version.c_str(), source.domain.c_str(),
         source.model_version, source.doc_string.c_str(), source.graph_name.c_str(),
         model->keys.data(), model->values.data(), model->keys.size()},
        info, "info");
  });
}

nestrnn_status* nestrnn_model_leaf(const nestrnn_model* model, int32_t role, size_t index,
                                   nestrnn_leaf_info* info) {
  return guarded([&] {
    const Model& source = deref(model, "model").value;
    require(role >= NESTRNN_ROLE_INPUT && role <= NESTRNN_ROLE_STATE, "there is no role {}", role);
    const CellSpec& cell = source.cell().spec();
    const auto& names =
        *std::array{&source.input_names(), &source.output_names(), &source.state_names()}[role];
    const auto& specs = *std::array{&detail::input_specs(source), &cell.output, &cell.state}[role];
    require(index < names.size(), "expected an index below {}, got {}", names.size(), index);
    const TensorSpec& spec = specs.leaves()[index];
    write_struct({0, names[index].c_str(), static_cast<int32_t>(spec.dtype()), spec.shape().rank(),
                  spec.shape().begin()},
                 info, "info");
  });
}
