#include <algorithm>
#include <ranges>

#include "core/internal/check.h"
#include "core/internal/log.h"
#include "io/internal/digest.h"
#include "io/internal/loaded_cell.h"
#include "io/src/elements.h"
#include "io/src/formats.h"
#include "io/src/names.h"
#include "io/src/network.h"
#include "rnn/internal/originals.h"
#include "rnn/internal/with_embedding_and_head.h"

namespace nestrnn::internal {
namespace {

// "encoder" means "encoder." or "encoder/", if there is such a module, and so leaves "encoder2."
// out.
Arrays pick_module(Arrays arrays, const std::string& prefix) {
  for (const char* separator : {".", "/"}) {
    const auto is_outside = [&](const auto& array) {
      return !array.first.starts_with(prefix + separator);
    };
    if (!prefix.empty() && !std::ranges::all_of(arrays, is_outside))
      std::erase_if(arrays, is_outside);
  }
  return arrays;
}

// For tied weights, safetensors' save_model stores one name, and lists the others in the metadata.
void add_tied_weight(ArrayFile& file, const std::string& module) {
  const auto tie = file.metadata.find(module_prefix(module) + "weight");
  if (tie != file.metadata.end() && file.arrays.contains(tie->second))
    file.arrays.emplace(tie->first, file.arrays.at(tie->second));
}

// The module that the prefix picks, with an embedding and a head from anywhere in the file.
ArrayFile read_modules(const FileOrBytes& source, const LoadOptions& options) {
  const bool has_ends = !options.embedding.empty() || !options.head.empty();
  // Weight drop may keep the trained weight beside the "module" that it wraps.
  const std::string wrapper = options.prefix.substr(0, options.prefix.rfind("module"));
  ArrayFile file = read_array_file(source, {has_ends ? "" : wrapper, options.limits});
  if (wrapper != options.prefix) restore_dropped_weights(file.arrays);
  const auto names = std::views::keys(file.arrays);
  std::vector<std::string> left_out(names.begin(), names.end());
  Arrays ends;
  for (const std::string& module : {options.embedding, options.head}) {
    if (module.empty()) continue;
    add_tied_weight(file, module);
    for (const auto& array : file.arrays) {
      if (array.first.starts_with(module_prefix(module))) ends.insert(array);
    }
  }
  with_context(source.name(), [&] { keep_prefix(file.arrays, options.prefix); });
  file.arrays = pick_module(std::move(file.arrays), options.prefix);
  file.arrays.merge(ends);
  std::erase_if(left_out, [&](const std::string& name) { return file.arrays.contains(name); });
  if (has_ends && !left_out.empty()) {
    log_message(LogLevel::warning,
                "{}: the prefix leaves out {}, so this may not be the whole model", source.name(),
                list_names(left_out));
  }
  return file;
}

Activation gate_activation_of(const LoadOptions& options) {
  return options.gate_activation.value_or(Activation::sigmoid());
}

Cell make_cell(CellKind kind, const DirectionWeights& direction, const LoadOptions& options) {
  const Activation gate = gate_activation_of(options);
  if (kind == CellKind::rnn)
    return rnn_cell(direction.weights, {options.activation, options.precision});
  if (kind == CellKind::lstm) {
    return lstm_cell(direction.weights, {.projection = direction.projection,
                                         .activation = options.activation,
                                         .gate_activation = gate,
                                         .precision = options.precision});
  }
  return gru_cell(direction.weights,
                  {kind == CellKind::gru_reset_after, options.activation, gate, options.precision});
}

std::string counted(int64_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// Describes `count` layers like `layer`.
std::string describe_layers(const Layer& layer, int64_t count, int64_t features) {
  const DirectionWeights& first = layer.directions[0];
  std::string text = layer.directions.size() == 2 ? "bidirectional " : "";
  text += traits_of(layer.kind).name;
  text += fmt::format(", {}, {}, {}", counted(count, "layer"), counted(features, "feature"),
                      counted(first.weights.input.shape(0) / gate_count(layer.kind), "unit"));
  if (first.projection.defined())
    text += fmt::format(" projected to {}", first.projection.shape(0));
  return first.weights.bias.defined() ? text : text + ", no bias";
}

std::string describe_network(const Network& network) {
  std::string text;
  if (network.embedding.defined())
    text = fmt::format("embedding of {}; ", counted(network.embedding.shape(0), "id"));
  for (auto first = network.layers.begin(); first != network.layers.end();) {
    const std::string like = describe_layers(*first, 0, 0);
    const auto end = std::find_if(first, network.layers.end(), [&](const Layer& layer) {
      return describe_layers(layer, 0, 0) != like;
    });
    text += describe_layers(*first, end - first, first->inputs());
    first = end;
    if (first != network.layers.end()) text += "; ";
  }
  if (network.head.defined()) text += "; head of " + counted(network.head.shape(0), "output");
  return text;
}

// Hashes only what affects the arithmetic, so the file's format and names don't matter.
std::string fingerprint_of(const Network& network, const LoadOptions& options) {
  Digest digest;
  // The shapes tell the kinds of later layers.
  digest.add(network.layers[0].kind == CellKind::gru_reset_before ? "reset before" : "");
  for (const Activation f : {options.activation, gate_activation_of(options)}) {
    digest.add(fmt::format("{} {:.6f}", static_cast<int>(f.kind()), f.slope()));
  }
  for (const Layer& layer : network.layers) {
    digest.add("layer");
    for (const auto& [weights, projection] : layer.directions) {
      digest.add(weights.input).add(weights.recurrent).add(weights.bias);
      digest.add(weights.recurrent_bias).add(projection);
    }
  }
  if (network.embedding.defined()) digest.add("embedding").add(network.embedding);
  if (network.head.defined()) digest.add("head").add(network.head).add(network.head_bias);
  return digest.text();
}

LoadedCell assemble(const Network& network, const LoadOptions& options) {
  const auto has_gates = [](const Layer& layer) { return traits_of(layer.kind).has_gates; };
  require(!options.gate_activation || std::ranges::any_of(network.layers, has_gates),
          "a gate activation is given, but a basic RNN has no gates");
  std::vector<Cell> layers;
  std::vector<std::string> names;
  for (const auto& [kind, directions] : network.layers) {
    const bool both = directions.size() == 2;
    for (const char* side : both ? std::vector{"fw/", "bw/"} : std::vector{""}) {
      const std::string start = fmt::format("state/{}/{}", layers.size(), side);
      if (traits_of(kind).has_cell_state) names.push_back(start + "c");
      names.push_back(start + "h");
    }
    const Cell forward = make_cell(kind, directions[0], options);
    layers.push_back(both ? bidirectional_cell(forward, make_cell(kind, directions[1], options))
                          : forward);
  }
  std::optional<Embedding> embedding;
  if (network.embedding.defined()) embedding.emplace(network.embedding);
  std::optional<Linear> head;
  if (network.head.defined())
    head.emplace(network.head, network.head_bias, LinearOptions{options.precision});
  return {.cell = with_embedding_and_head(embedding, stack_cells(layers), head),
          .input_names = {"input"},
          .output_names = {"output"},
          .state_names = std::move(names),
          .description = describe_network(network),
          .fingerprint = fingerprint_of(network, options),
          .device = options.device};
}

}  // namespace

LoadedCell load_weights(const FileOrBytes& source, const LoadOptions& options) {
  synchronize(options.device);  // a device that is missing is no fault of the file
  const LoadBudget budget(options.limits);
  const KeepOriginals originals(options.keep_originals);
  ArrayFile file = read_modules(source, options);
  return with_context(source.name(), [&] {
    require(options.state.empty() && !options.carry_state && options.bound_inputs.empty() &&
                !options.auto_state && options.time_axes.empty() && options.context.empty() &&
                options.state_shapes.empty(),
            "options for state, time axes, context and bound inputs are for ONNX; weights have "
            "their own state");
    const Network network = options.weights == WeightSource::keras
                                ? read_keras(file.arrays, options)
                                : read_pytorch(std::move(file.arrays), options);
    LoadedCell loaded = assemble(network, options);
    Deadline::check();
    loaded.metadata.properties = std::move(file.metadata);
    return loaded;
  });
}

}  // namespace nestrnn::internal
