// A state_dict names its tensors as module.weight_ih_l0_reverse; a cell's have no layer.
#include <algorithm>
#include <charconv>
#include <optional>
#include <ranges>
#include <set>

#include "io/src/names.h"
#include "io/src/network.h"

namespace nestrnn::internal {
namespace {

struct Key {
  std::string module;  // all that comes before the role
  std::string role;
  std::optional<int> layer{};
  bool reverse = false;
};

std::optional<Key> parse_key(std::string_view name) {
  for (const std::string_view role :
       {"weight_ih", "weight_hh", "weight_hr", "bias_ih", "bias_hh"}) {
    const size_t start = name.rfind(role);
    if (start == std::string_view::npos) continue;
    Key key{std::string(name.substr(0, start)), std::string(role)};
    const std::string_view rest = name.substr(start + role.size());
    if (rest.empty()) return key;
    int layer = 0;
    if (!rest.starts_with("_l")) continue;
    const auto [end, error] = std::from_chars(rest.data() + 2, rest.data() + rest.size(), layer);
    key.layer = layer;
    key.reverse = rest.substr(end - rest.data()) == "_reverse";
    const std::string canonical = fmt::format("_l{}{}", layer, key.reverse ? "_reverse" : "");
    if (error == std::errc() && layer >= 0 && rest == canonical) return key;
  }
  return std::nullopt;
}

// What can be inferred about a module from its tensors' names.
struct Module {
  std::string prefix;
  bool numbered = false;
  int64_t layers = 1;
  bool bidirectional = false;
  bool has_bias = false;
  bool has_projection = false;

  std::string name(std::string_view role, int64_t layer, bool reverse) const {
    if (!numbered) return prefix + std::string(role);
    return fmt::format("{}{}_l{}{}", prefix, role, layer, reverse ? "_reverse" : "");
  }
};

Module find_module(const Arrays& arrays) {
  Module module;
  std::set<std::string> prefixes;
  for (const std::string& name : std::views::keys(arrays)) {
    const std::optional<Key> key = parse_key(name);
    if (!key) continue;
    module.prefix = *prefixes.insert(key->module).first;
    module.numbered = module.numbered || key->layer.has_value();
    module.layers = std::max(module.layers, int64_t{key->layer.value_or(0)} + 1);
    module.bidirectional = module.bidirectional || key->reverse;
    module.has_bias = module.has_bias || key->role.starts_with("bias");
    module.has_projection = module.has_projection || key->role == "weight_hr";
  }
  if (prefixes.empty()) {
    fail(ErrorCode::bad_file,
         "expected PyTorch weights such as weight_ih_l0, got {}; for Keras weights, set the option "
         "weights (--weights keras)",
         list_names(std::views::keys(arrays)));
  }
  if (prefixes.size() > 1) {
    if (prefixes.erase("") > 0) prefixes.insert("one at the top level");
    fail(ErrorCode::invalid_argument,
         "it holds several recurrent modules ({}); pick one with the option prefix (--prefix)",
         list_names(prefixes));
  }
  return module;
}

// The --embedding and --head options that would use every unused tensor. Empty if the tensors don't
// look like an embedding and a head.
std::string suggest_options(const std::vector<std::string>& unused, const Arrays& arrays,
                            const Network& network) {
  std::vector<std::string> embeddings;
  std::vector<std::string> heads;
  std::vector<std::string> either;
  size_t explained = 0;
  for (const std::string& name : unused) {
    const Tensor& weight = arrays.at(name);
    if (!name.ends_with(".weight") || weight.rank() != 2) continue;
    const std::string module = name.substr(0, name.rfind('.'));
    const bool has_bias = arrays.contains(module + ".bias");
    const bool may_be_embedding =
        !network.embedding.defined() && !has_bias && weight.shape(1) == network.layers[0].inputs();
    const bool may_be_head =
        !network.head.defined() && weight.shape(1) == network.layers.back().outputs();
    if (!may_be_embedding && !may_be_head) continue;
    explained += has_bias ? 2 : 1;
    std::vector<std::string>& kind = may_be_embedding ? embeddings : heads;
    (may_be_embedding && may_be_head ? either : kind).push_back(printable(module));
  }
  if (explained != unused.size() || embeddings.size() > 1 || heads.size() > 1 ||
      embeddings.size() + heads.size() + either.size() > 2)
    return "";
  if (!either.empty() && embeddings.empty() && heads.empty()) {
    return fmt::format("--embedding NAME and --head NAME, whichever {} {}", list_names(either),
                       either.size() == 1 ? "is" : "are");
  }
  if (!either.empty()) (heads.empty() ? heads : embeddings) = either;
  std::string text = embeddings.empty() ? "" : "--embedding " + embeddings[0];
  if (!heads.empty()) text += (text.empty() ? "--head " : " --head ") + heads[0];
  return text;
}

void refuse_unused(const Arrays& arrays, const Module& module, const Network& network) {
  std::vector<std::string> unused;
  for (const std::string& name : std::views::keys(arrays)) {
    const std::optional<Key> key = parse_key(name);
    if (!key || key->layer.has_value() != module.numbered) unused.push_back(name);
  }
  if (unused.empty()) return;
  const bool can_pick = std::ranges::none_of(
      unused, [&](const std::string& name) { return name.starts_with(module.prefix); });
  const std::string options = suggest_options(unused, arrays, network);
  fail(ErrorCode::invalid_argument, "the recurrent module does not use {}; {}; {}",
       list_names(unused),
       can_pick
           ? "to run it alone, pick it with the option prefix: --prefix " + printable(module.prefix)
           : "no prefix (--prefix) can leave these out, so save the module's own state_dict",
       options.empty()
           ? "one embedding (--embedding) and one linear head (--head) can run with it, and a "
             "model with more must be exported to ONNX"
           : "to run the whole model, use the options embedding and head: " + options);
}

// Removes a module's weight and bias from `arrays`, and returns them.
Arrays extract_module(Arrays& arrays, const std::string& name) {
  Arrays own;
  for (const char* role : {"weight", "bias"}) {
    if (!name.empty()) own.insert(arrays.extract(module_prefix(name) + role));
  }
  return own;
}

std::vector<Layer> read_layers(const Arrays& arrays, const Module& module, Device device) {
  const auto first_shape = [&](std::string_view role) {
    return take_weight(arrays, module.name(role, 0, false), {kUnknown, kUnknown}, Device::cpu())
        .shape();
  };
  int64_t inputs = first_shape("weight_ih")[1];
  const Shape recurrent = first_shape("weight_hh");
  const int64_t gate_rows = recurrent[0];
  const int64_t outputs = recurrent[1];
  const int64_t units = module.has_projection ? gate_rows / 4 : outputs;

  const CellKind kind =
      infer_cell_kind(module.name("weight_hh", 0, false), gate_rows, units,
                      fmt::format("if it is an LSTM with proj_size, {} is missing",
                                  printable(module.name("weight_hr", 0, false))));
  std::vector<Layer> layers;
  for (int64_t layer = 0; layer < module.layers; ++layer) {
    std::vector<DirectionWeights>& directions = layers.emplace_back(Layer{kind}).directions;
    for (const bool reverse : {false, true}) {
      if (reverse && !module.bidirectional) break;
      const auto take = [&](std::string_view role, const Shape& shape, bool present = true) {
        return present ? take_weight(arrays, module.name(role, layer, reverse), shape, device)
                       : Tensor();
      };
      directions.push_back(
          {{take("weight_ih", {gate_rows, inputs}), take("weight_hh", {gate_rows, outputs}),
            take("bias_ih", {gate_rows}, module.has_bias),
            take("bias_hh", {gate_rows}, module.has_bias)},
           take("weight_hr", {outputs, units}, module.has_projection)});
    }
    inputs = outputs * std::ssize(directions);
  }
  return layers;
}

}  // namespace

Network read_pytorch(Arrays arrays, const LoadOptions& options) {
  require(options.directions.empty(),
          "directions (--directions) are for Keras weights; the names in a state_dict tell them");
  restore_plain_weights(arrays);
  Arrays ends = extract_module(arrays, options.embedding);
  const std::string embedding = module_prefix(options.embedding);
  require(!ends.contains(embedding + "bias") || embedding == module_prefix(options.head),
          "{} has a bias, so it is no embedding (--embedding)", printable(options.embedding));
  ends.merge(extract_module(arrays, options.head));

  const Module module = find_module(arrays);
  Network network{read_layers(arrays, module, options.device)};
  const auto take = [&](const std::string& name, const Shape& shape) {
    return take_weight(ends, name, shape, options.device);
  };
  if (!options.embedding.empty()) {
    network.embedding = with_context("the embedding (--embedding)", [&] {
      return take(embedding + "weight", {kUnknown, network.layers[0].inputs()});
    });
  }
  if (!options.head.empty()) {
    with_context("the head (--head)", [&] {
      const std::string head = module_prefix(options.head);
      network.head = take(head + "weight", {kUnknown, network.layers.back().outputs()});
      if (ends.contains(head + "bias"))
        network.head_bias = take(head + "bias", {network.head.shape(0)});
    });
  }
  refuse_unused(arrays, module, network);
  return network;
}

}  // namespace nestrnn::internal
