// docs/formats.md gives the format. Whatever changes here, every earlier version must still load.
#include "nestrnn/io/nests.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "io/src/json_text.h"
#include "io/src/names.h"
#include "nest/internal/checks.h"
#include "nestrnn/io/arrays.h"
#include "nestrnn/nest/literals.h"

namespace nestrnn {

using namespace internal;

namespace {

using nlohmann::json;

constexpr auto kVersionKey = "nestrnn.nest.version";
constexpr auto kStructureKey = "nestrnn.nest.structure";
constexpr auto kVersion = "1";

using KindName = std::pair<NestKind, std::string_view>;
constexpr auto kKinds = std::to_array<KindName>({{NestKind::tuple, "tuple"},
                                                 {NestKind::list, "list"},
                                                 {NestKind::dict, "dict"},
                                                 {NestKind::namedtuple, "namedtuple"},
                                                 {NestKind::composite, "composite"}});

// Returns the structure as JSON, and adds the tensors to `arrays`. Each tensor is named by its
// path, so that other tools can make sense of the file.
std::string encode_nest(const Nest<Tensor>& nest, std::string name, Arrays& arrays) {
  if (nest.is_leaf()) {
    if (!nest.leaf().defined()) return "null";
    // A key may contain a slash, so two paths can have the same name.
    while (!arrays.try_emplace(name, nest.leaf()).second) name += fmt::format("#{}", arrays.size());
    return json_string(name);
  }
  const Structure& structure = nest.structure();
  const bool keyed = detail::has_keys(structure.kind());
  std::vector<std::string> keys;
  std::vector<std::string> children;
  for (size_t i = 0; i < nest.size(); ++i) {
    const std::string key = keyed ? std::string(structure.key(i)) : std::to_string(i);
    children.push_back(encode_nest(nest[i], fmt::format("{}/{}", name, key), arrays));
    if (keyed) keys.push_back(json_string(key));
  }
  const auto* kind = std::ranges::find(kKinds, structure.kind(), &KindName::first);
  std::vector<std::pair<std::string, std::string>> container{{"children", json_array(children)}};
  if (keyed) container.emplace_back("keys", json_array(keys));
  container.emplace_back("kind", json_string(kind->second));
  if (!structure.name().empty()) container.emplace_back("name", json_string(structure.name()));
  return json_object(container);
}

Nest<Tensor> decode_nest(const json& node, Arrays& arrays, int depth) {
  if (node.is_null()) return {};
  if (node.is_string()) {
    const auto array = arrays.extract(node.get<std::string>());
    if (!array) fail(ErrorCode::bad_file, "{} is missing", printable(node.get<std::string>()));
    return array.mapped();
  }
  detail::check_depth(depth + 1);
  const auto* kind =
      std::ranges::find(kKinds, node.at("kind").get<std::string>(), &KindName::second);
  const json& children = node.at("children");
  if (kind == kKinds.end() || !children.is_array())
    fail(ErrorCode::bad_file, "damaged structure: an unknown kind of container");
  std::vector<std::pair<std::string, Nest<Tensor>>> parts;
  for (const json& child : children) {
    std::string key =
        detail::has_keys(kind->first) ? node.at("keys").at(parts.size()).get<std::string>() : "";
    parts.emplace_back(std::move(key), decode_nest(child, arrays, depth + 1));
  }
  const bool named = kind->first == NestKind::namedtuple || kind->first == NestKind::composite;
  return detail::join<Tensor>(kind->first, named ? node.value("name", "") : "", parts);
}

}  // namespace

void save_nest(const std::filesystem::path& path, const Nest<Tensor>& nest) {
  ArrayFile file{FileFormat::safetensors};
  const std::string structure = with_context(
      printable(path.string()), [&] { return encode_nest(nest, "nest", file.arrays); });
  file.metadata = {{kVersionKey, kVersion}, {kStructureKey, structure}};
  write_arrays(path, file);
}

void save_nest(const std::filesystem::path& path, const Structure& structure) {
  save_nest(path, none_like(structure));
}

Nest<Tensor> load_nest(const std::filesystem::path& path, const LoadNestOptions& options) {
  ArrayFile file = read_arrays(path, {.limits = options.limits});
  return with_context(printable(path.string()), [&] {
    if (!file.metadata.contains(kVersionKey))
      fail(ErrorCode::bad_file, "expected a saved nest, got plain arrays");
    if (file.metadata[kVersionKey] != kVersion) {
      fail(ErrorCode::unsupported,
           "expected a nest of format version {}, got {}, from a newer nestrnn", kVersion,
           printable(file.metadata[kVersionKey]));
    }
    for (Tensor& array : std::views::values(file.arrays)) array = array.to(options.device);
    Nest<Tensor> nest;
    JsonDocument document;
    try {
      nest =
          decode_nest(document.parse(file.metadata[kStructureKey], "structure", 2 * kMaxNestDepth),
                      file.arrays, 0);
    } catch (const json::exception& error) {
      fail(ErrorCode::bad_file, "damaged structure: {}", printable(error.what()));
    }
    if (!file.arrays.empty())
      fail(ErrorCode::bad_file, "the structure has no place for {}",
           list_names(std::views::keys(file.arrays)));
    return nest;
  });
}

}  // namespace nestrnn
