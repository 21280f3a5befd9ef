// For each direction of each layer, get_weights() gives a kernel [inputs, G * units], a recurrent
// kernel, and perhaps a bias.
#include <algorithm>
#include <ranges>

#include "core/internal/log.h"
#include "io/src/keras_layers.h"
#include "io/src/names.h"
#include "io/src/network.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::internal {
namespace {

using Names = std::vector<std::string>;

// The arrays' names, in the order of get_weights(). np.savez numbers the arrays that it is given;
// people who name the arrays of one layer use Keras's own names.
Names find_names(const Arrays& arrays) {
  // Take the common prefix, if any, from the first name.
  const std::string first = arrays.empty() ? "" : arrays.begin()->first;
  const std::string prefix = first.substr(0, first.find_last_of("./") + 1);
  Names numbered(std::max<size_t>(arrays.size(), 3));
  for (size_t i = 0; i < numbered.size(); ++i) numbered[i] = fmt::format("arr_{}", i);
  for (Names names : {numbered, Names{"kernel", "recurrent_kernel", "bias"}}) {
    size_t found = 0;
    for (std::string& name : names) found += arrays.count(name.insert(0, prefix));
    if (found > 0 && found == arrays.size()) return names;
  }
  fail(ErrorCode::bad_file,
       "expected arr_0, arr_1 and so on, from np.savez(path, *model.get_weights()), got {}",
       list_names(std::views::keys(arrays)));
}

// Keras orders a GRU's gates z, r, n.
Tensor swap_gru_gates(const Tensor& weights) {
  if (!weights.defined()) return weights;
  const auto [z, r, n] = split<3>(weights, 0);
  return concat({r, z, n}, 0);
}

// Adds a direction to `layer`. `names` are its kernel, its recurrent kernel and optionally its
// bias.
void add_direction(const Arrays& arrays, std::span<const std::string> names, Device device,
                   Layer& layer) {
  const std::string& kernel = names[0];
  const std::string& recurrent_kernel = names[1];
  const std::string bias = names.size() > 2 ? names[2] : "";
  const Tensor recurrent = take_weight(arrays, recurrent_kernel, {kUnknown, kUnknown}, device);
  const int64_t gate_rows = recurrent.shape(1);
  CellKind kind =
      infer_cell_kind(recurrent_kernel, gate_rows, recurrent.shape(0),
                      "if these are the weights of other layers, export the model to ONNX");
  const bool is_gru = traits_of(kind).is_gru;

  RecurrentWeights weights{transpose(take_weight(arrays, kernel, {kUnknown, gate_rows}, device)),
                           transpose(recurrent)};
  const bool has_bias = arrays.contains(bias);
  if (has_bias && is_gru && arrays.at(bias).rank() == 2) {
    const std::vector<Tensor> rows = unstack(take_weight(arrays, bias, {2, gate_rows}, device));
    weights.bias = rows[0];
    weights.recurrent_bias = rows[1];
  } else if (has_bias) {
    weights.bias = take_weight(arrays, bias, {gate_rows}, device);
    if (is_gru) kind = CellKind::gru_reset_before;
  }
  if (is_gru) {
    weights = {swap_gru_gates(weights.input), swap_gru_gates(weights.recurrent),
               swap_gru_gates(weights.bias), swap_gru_gates(weights.recurrent_bias)};
  }
  layer.kind = kind;
  layer.directions.push_back({weights});
}

void warn_of_reset_after(const Network& network) {
  for (const auto& [kind, directions] : network.layers) {
    const RecurrentWeights& weights = directions[0].weights;
    if (kind != CellKind::gru_reset_after || weights.bias.defined()) continue;
    return log_message(
        LogLevel::warning,
        "a Keras GRU with no bias is taken to have reset_after=True, Keras's default; for "
        "reset_after=False, add a bias of {} zeros",
        weights.input.shape(0));
  }
}

}  // namespace

Network read_keras(const Arrays& arrays, const LoadOptions& options) {
  require(options.embedding.empty() && options.head.empty(),
          "an embedding (--embedding) or a head (--head) is for a PyTorch state_dict; export a "
          "Keras model that has one to ONNX");
  const Names names = find_names(arrays);
  // Up to three arrays can only be one layer, and reading that layer reports any fault in them.
  std::vector<KerasLayer> layers{{.arrays = 3, .directions = 1}};
  if (arrays.size() > 3) {
    std::vector<Shape> shapes(names.size());
    std::ranges::transform(names, shapes.begin(),
                           [&](const std::string& name) { return arrays.at(name).shape(); });
    layers = find_keras_layers(shapes, options.directions);
  } else {
    require(options.directions.empty() || options.directions == std::vector{1},
            "its {} arrays are one layer with one direction (--directions)", arrays.size());
  }
  Network network;
  std::span<const std::string> rest = names;
  for (const KerasLayer& found : layers) {
    Layer& layer = network.layers.emplace_back();
    for (int direction = 0; direction < found.directions; ++direction) {
      add_direction(arrays, rest.first(found.arrays), options.device, layer);
      rest = rest.subspan(found.arrays);
    }
  }
  warn_of_reset_after(network);
  return network;
}

}  // namespace nestrnn::internal
