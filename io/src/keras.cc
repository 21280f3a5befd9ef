// get_weights() gives a kernel [inputs, G * units], a recurrent kernel, and perhaps a bias.
#include <array>
#include <ranges>

#include "core/internal/log.h"
#include "io/src/names.h"
#include "io/src/network.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::internal {
namespace {

using Names = std::array<std::string, 3>;

// np.savez numbers the arrays that it is given; people who name them use Keras's own names.
Names find_names(const Arrays& arrays) {
  if (arrays.size() > 3) {
    fail(ErrorCode::unsupported,
         "expected the 2 or 3 arrays of one Keras layer, got {}; export a model of several layers "
         "to ONNX",
         arrays.size());
  }
  // The first in order tells the prefix that they share, if any.
  const std::string first = arrays.empty() ? "" : arrays.begin()->first;
  const std::string prefix = first.substr(0, first.find_last_of("./") + 1);
  for (Names names :
       {Names{"arr_0", "arr_1", "arr_2"}, Names{"kernel", "recurrent_kernel", "bias"}}) {
    size_t found = 0;
    for (std::string& name : names) found += arrays.count(name.insert(0, prefix));
    if (found > 0 && found == arrays.size()) return names;
  }
  fail(ErrorCode::bad_file,
       "expected arr_0, arr_1 and arr_2, from np.savez(path, *layer.get_weights()), got {}",
       list_names(std::views::keys(arrays)));
}

// Keras orders a GRU's gates z, r, n.
Tensor swap_gru_gates(const Tensor& weights) {
  if (!weights.defined()) return weights;
  const auto [z, r, n] = split<3>(weights, 0);
  return concat({r, z, n}, 0);
}

}  // namespace

Network read_keras(const Arrays& arrays, Device device) {
  const auto [kernel, recurrent_kernel, bias] = find_names(arrays);
  const Tensor recurrent = take_weight(arrays, recurrent_kernel, {kUnknown, kUnknown}, device);
  const int64_t sums = recurrent.shape(1);
  CellKind kind = kind_for(recurrent_kernel, sums, recurrent.shape(0),
                           "if these are the weights of several layers, export the model to ONNX");
  const bool is_gru = kind == CellKind::gru_reset_after;

  RecurrentWeights weights{transpose(take_weight(arrays, kernel, {kUnknown, sums}, device)),
                           transpose(recurrent)};
  if (!arrays.contains(bias)) {
    if (is_gru) {
      log_message(
          LogLevel::warning,
          "a Keras GRU with no bias is taken to have reset_after=True, Keras's default; for "
          "reset_after=False, add a bias of {} zeros",
          sums);
    }
  } else if (is_gru && arrays.at(bias).rank() == 2) {
    const std::vector<Tensor> rows = unstack(take_weight(arrays, bias, {2, sums}, device));
    weights.bias = rows[0];
    weights.recurrent_bias = rows[1];
  } else {
    weights.bias = take_weight(arrays, bias, {sums}, device);
    if (is_gru) kind = CellKind::gru_reset_before;
  }
  if (is_gru) {
    weights = {swap_gru_gates(weights.input), swap_gru_gates(weights.recurrent),
               swap_gru_gates(weights.bias), swap_gru_gates(weights.recurrent_bias)};
  }
  return {kind, {{{weights}}}};
}

}  // namespace nestrnn::internal
