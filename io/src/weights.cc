#include <algorithm>

#include "core/internal/check.h"
#include "io/internal/digest.h"
#include "io/internal/loaded_cell.h"
#include "io/src/network.h"
#include "nestrnn/core/elementwise.h"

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

Tensor take_weight(const Arrays& arrays, const std::string& name, const Shape& shape,
                   Device device) {
  const auto found = arrays.find(name);
  if (found == arrays.end()) fail(ErrorCode::bad_file, "{} is missing", printable(name));
  const Tensor& weight = found->second;
  if (!is_floating(weight.dtype())) {
    fail(ErrorCode::unsupported,
         "{}: expected floats, got integers; quantised weights are not supported", printable(name));
  }
  const TensorSpec expected(shape, weight.dtype());
  if (!expected.accepts(weight) || weight.size() == 0) {
    fail(ErrorCode::bad_file, "{}: expected {}{}, got {}", printable(name), expected,
         weight.size() == 0 ? " with some elements" : "", weight);
  }
  return cast(weight, DType::float32).to(device);
}

CellKind kind_for(const std::string& name, int64_t sums, int64_t units, std::string_view hint) {
  for (const CellKind kind : {CellKind::rnn, CellKind::gru_reset_after, CellKind::lstm}) {
    if (sums == gate_count(kind) * units) return kind;
  }
  fail(ErrorCode::bad_file,
       "{}: expected 1, 3 or 4 gates (RNN, GRU, LSTM) of {} units, got {} in all; {}",
       printable(name), units, sums, hint);
}

LoadedCell load_weights(const std::filesystem::path& path, const LoadOptions& options) {
  synchronize(options.device);  // a device that is missing is no fault of the file
  const Arrays arrays =
      pick_module(read_arrays(path, {options.prefix, options.limits}).arrays, options.prefix);
  return with_context(printable(path.string()), [&] {
    require(
        options.state.empty() && !options.carry_state && options.bound_inputs.empty(),
        "state pairs, carried state and bound inputs are for ONNX; weights have their own state");
    const bool keras = options.weights == WeightSource::keras;
    return assemble((keras ? read_keras : read_pytorch)(arrays, options.device), options);
  });
}

}  // namespace nestrnn::internal
