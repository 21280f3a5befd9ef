#include "nestrnn/serve/model.h"

#include "core/internal/check.h"
#include "core/internal/log.h"
#include "io/internal/digest.h"
#include "io/internal/loaded_cell.h"
#include "rnn/internal/originals.h"
#include "rnn/internal/run.h"
#include "serve/src/model_access.h"

namespace nestrnn {

struct Model::Impl : internal::LoadedCell {};

namespace {

std::vector<std::string> names_from_paths(const std::string& root, const Structure& structure) {
  std::vector<std::string> names(structure.leaf_count(), root);
  for (size_t leaf = 0; leaf < names.size(); ++leaf) {
    for (const auto& step : structure.path_of(leaf)) {
      std::visit([&](const auto& part) { names[leaf] += fmt::format("/{}", part); }, step);
    }
  }
  return names;
}

internal::LoadedCell describe_cell(const Cell& cell, const ModelOptions& options) {
  const CellSpec& spec = cell.spec();
  internal::Digest digest;
  digest.add(options.name);
  for (const TensorSpec& leaf : spec.state.leaves()) digest.add(to_string(leaf));
  return {
      .cell = cell,
      .input_names = names_from_paths("input", spec.input ? spec.input->structure() : Structure()),
      .output_names = names_from_paths("output", spec.output.structure()),
      .state_names = names_from_paths("state", spec.state.structure()),
      .description = options.name.empty() ? "a custom cell" : options.name,
      .fingerprint = options.name.empty() ? "" : digest.text(),
      .device = options.device.value_or(internal::weights_device(cell))};
}

internal::LoadedCell load_cell(const internal::FileOrBytes& source, const LoadOptions& options) {
  const auto load = internal::is_onnx(source) ? internal::load_graph : internal::load_weights;
  internal::LoadedCell loaded = load(source, options);
  internal::release_freed_memory();
  internal::log_message(LogLevel::info, "{}: {}, on {}", source.name(), loaded.description,
                        options.device.is_cpu() ? instruction_set() : to_string(options.device));
  return loaded;
}

}  // namespace

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  return Model(std::make_shared<Impl>(Impl{load_cell({path}, options)}));
}

Model Model::load_bytes(std::string_view bytes, const LoadOptions& options) {
  return Model(std::make_shared<Impl>(Impl{load_cell({.bytes = bytes}, options)}));
}

Model::Model(const Cell& cell, const ModelOptions& options)
    : Model(std::make_shared<Impl>(Impl{describe_cell(cell, options)})) {}

const Model::Impl& Model::impl() const {
  internal::require(impl_ != nullptr, "this Model was moved from");
  return *impl_;
}

const Cell& Model::cell() const { return impl().cell; }
Device Model::device() const { return impl().device; }
const std::vector<std::string>& Model::input_names() const { return impl().input_names; }
const std::vector<std::string>& Model::output_names() const { return impl().output_names; }
const std::vector<std::string>& Model::state_names() const { return impl().state_names; }
const std::string& Model::description() const { return impl().description; }
const std::string& Model::fingerprint() const { return impl().fingerprint; }
const ModelMetadata& Model::metadata() const { return impl().metadata; }
const Timing& Model::timing() const { return impl().timing; }
const std::vector<std::string>& Model::uncarried() const { return impl().uncarried; }

const Nest<TensorSpec>& detail::input_specs(const Model& model) {
  const auto& specs = model.cell().spec().input;
  if (!specs) internal::fail(ErrorCode::unsupported, "the model does not declare its inputs");
  return *specs;
}

const internal::LoadedCell& internal::ModelAccess::loaded(const Model& model) {
  return model.impl();
}

}  // namespace nestrnn
