#include "nestrnn/serve/model.h"

#include "core/internal/check.h"
#include "core/internal/log.h"
#include "io/internal/weights.h"

namespace nestrnn {

struct Model::Impl : internal::LoadedCell {};

namespace {

std::vector<std::string> names_from_paths(const Structure& state) {
  std::vector<std::string> names(state.leaf_count(), "state");
  for (size_t leaf = 0; leaf < names.size(); ++leaf) {
    for (const auto& step : state.path_of(leaf)) {
      std::visit([&](const auto& part) { names[leaf] += fmt::format("/{}", part); }, step);
    }
  }
  return names;
}

}  // namespace

Model Model::load(const std::filesystem::path& path, const LoadOptions& options) {
  Model model(std::make_shared<Impl>(Impl{internal::load_weights(path, options)}));
  internal::log_message(LogLevel::info, "{}: {}, on {}", internal::printable(path.string()),
                        model.description(),
                        options.device.is_cpu() ? instruction_set() : to_string(options.device));
  return model;
}

Model::Model(const Cell& cell)
    : Model(std::make_shared<Impl>(
          Impl{{cell, names_from_paths(cell.spec().state.structure()), "a custom cell"}})) {}

const Model::Impl& Model::impl() const {
  internal::require(impl_ != nullptr, "this Model was moved from");
  return *impl_;
}

const Cell& Model::cell() const { return impl().cell; }
const std::vector<std::string>& Model::state_names() const { return impl().state_names; }
const std::string& Model::description() const { return impl().description; }

}  // namespace nestrnn
