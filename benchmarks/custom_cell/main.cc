// A layer-norm LSTM, written as a user would. It answers `run` and `bench` as nestrnn does, so that
// a script that compares runtimes can drive it. The weights are in weights.npz, beside MODEL.
//
//   nestrnn_custom_cell run MODEL INPUT -o OUTPUT
//   nestrnn_custom_cell bench MODEL INPUT
#include <iostream>

#include "../median.h"
#include "nestrnn/nestrnn.h"

namespace {

using namespace nestrnn;

Cell layer_norm_lstm(const Arrays& weights) {
  const Linear gates(weights.at("gates.weight"));
  const LayerNormOptions norm{weights.at("norm.weight"), weights.at("norm.bias")};
  const TensorSpec units = per_row({gates.outputs() / 4});
  return {{.output = units, .state = dict<TensorSpec>({{"c", units}, {"h", units}})},
          [=](const Tensor& x, const Nest<Tensor>& state) {
            const auto [i, f, g, o] =
                split<4>(layer_norm(gates(concat({x, state["h"]}, 1)), norm), 1);
            const Tensor c = sigmoid(f) * state["c"] + sigmoid(i) * tanh(g);
            const Tensor h = sigmoid(o) * tanh(c);
            return Step{h, dict({{"c", c}, {"h", h}})};
          }};
}

void answer(const std::vector<std::string>& words) {
  const Cell cell = compile(layer_norm_lstm(
      read_arrays(std::filesystem::path(words.at(2)).replace_filename("weights.npz")).arrays));
  const Arrays input = read_arrays(words.at(3)).arrays;
  const auto run = [&] {
    return dynamic_rnn(cell, input.at("x"),
                       {.initial_state = dict({{"c", input.at("c")}, {"h", input.at("h")}})});
  };
  if (words.at(1) == "bench") {
    std::cout << "{\"median_us\": " << bench::median_us(run) << "}\n";
    return;
  }
  const Nest<Tensor> state = run().state;
  write_arrays(words.at(5), {FileFormat::npz, {{"c_out", state["c"]}, {"h_out", state["h"]}}});
}

}  // namespace

int main(int argc, char** argv) {
  try {
    answer({argv, argv + argc});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
