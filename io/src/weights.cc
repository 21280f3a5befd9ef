#include <algorithm>

#include "core/internal/budgets.h"
#include "core/internal/check.h"
#include "io/internal/digest.h"
#include "io/internal/loaded_cell.h"
#include "io/src/elements.h"
#include "io/src/network.h"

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

Cell make_cell(CellKind kind, const DirectionWeights& direction, const LoadOptions& options) {
  const Activation gate = options.gate_activation.value_or(Activation::sigmoid());
  if (kind == CellKind::rnn) {
    require(!options.gate_activation, "a gate activation is given, but a basic RNN has no gates");
    return rnn_cell(direction.weights, {options.activation, options.precision});
  }
  if (kind == CellKind::lstm) {
    return lstm_cell(direction.weights, {.projection = direction.projection,
                                         .activation = options.activation,
                                         .gate_activation = gate,
                                         .precision = options.precision});
  }
  return gru_cell(direction.weights,
                  {kind == CellKind::gru_reset_after, options.activation, gate, options.precision});
}

std::string describe_network(const Network& network) {
  const DirectionWeights& first = network.layers[0][0];
  std::string text = network.layers[0].size() == 2 ? "bidirectional " : "";
  switch (network.kind) {
    case CellKind::rnn: text += "RNN"; break;
    case CellKind::gru_reset_after: text += "GRU"; break;
    case CellKind::gru_reset_before: text += "GRU (reset before)"; break;
    case CellKind::lstm: text += "LSTM"; break;
  }
  const auto count = [&](int64_t n, std::string_view noun) {
    text += fmt::format(", {} {}{}", n, noun, n == 1 ? "" : "s");
  };
  count(std::ssize(network.layers), "layer");
  count(first.weights.input.shape(1), "feature");
  count(first.weights.input.shape(0) / gate_count(network.kind), "unit");
  if (first.projection.defined())
    text += fmt::format(" projected to {}", first.projection.shape(0));
  return first.weights.bias.defined() ? text : text + ", no bias";
}

// Of the arithmetic, so that it is the same whatever file and names the weights came in.
std::string fingerprint_of(const Network& network, const LoadOptions& options) {
  Digest digest;
  digest.add(network.kind == CellKind::gru_reset_before ? "reset before" : "");
  for (const Activation f :
       {options.activation, options.gate_activation.value_or(Activation::sigmoid())}) {
    digest.add(fmt::format("{} {:.6f}", static_cast<int>(f.kind()), f.slope()));
  }
  for (const std::vector<DirectionWeights>& directions : network.layers) {
    digest.add("layer");
    for (const auto& [weights, projection] : directions) {
      digest.add(weights.input).add(weights.recurrent).add(weights.bias);
      digest.add(weights.recurrent_bias).add(projection);
    }
  }
  return digest.text();
}

LoadedCell assemble(const Network& network, const LoadOptions& options) {
  std::vector<Cell> layers;
  std::vector<std::string> names;
  for (const std::vector<DirectionWeights>& directions : network.layers) {
    const bool both = directions.size() == 2;
    for (const char* side : both ? std::vector{"fw/", "bw/"} : std::vector{""}) {
      const std::string start = fmt::format("state/{}/{}", layers.size(), side);
      if (network.kind == CellKind::lstm) names.push_back(start + "c");
      names.push_back(start + "h");
    }
    const Cell forward = make_cell(network.kind, directions[0], options);
    layers.push_back(
        both ? bidirectional_cell(forward, make_cell(network.kind, directions[1], options))
             : forward);
  }
  return {.cell = stack_cells(layers),
          .input_names = {"input"},
          .output_names = {"output"},
          .state_names = std::move(names),
          .description = describe_network(network),
          .fingerprint = fingerprint_of(network, options),
          .device = options.device};
}

}  // namespace

LoadedCell load_weights(const std::filesystem::path& path, const LoadOptions& options) {
  synchronize(options.device);  // a device that is missing is no fault of the file
  const MemoryBudget budget(bytes_for_a_load(options.limits));
  const Arrays arrays =
      pick_module(read_arrays(path, {options.prefix, options.limits}).arrays, options.prefix);
  return with_context(printable(path.string()), [&] {
    require(options.state.empty() && !options.carry_state && options.bound_inputs.empty() &&
                !options.auto_state && options.time_axes.empty() && options.context.empty() &&
                options.state_shapes.empty(),
            "options for state, time axes, context and bound inputs are for ONNX; weights have "
            "their own state");
    const bool keras = options.weights == WeightSource::keras;
    return assemble((keras ? read_keras : read_pytorch)(arrays, options.device), options);
  });
}

}  // namespace nestrnn::internal
