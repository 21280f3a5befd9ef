// Prints the median microseconds of one step of some streams, for peers/modern_cells.py. FILE has
// the cell's weights under "w.", inputs x [T, B, D], and the outputs y that they must give.
//
//   nestrnn_modern_cell KIND FILE
#include <iostream>
#include <numeric>

#include "../median.h"
#include "nestrnn/nestrnn.h"

namespace {

using namespace nestrnn;

Cell make_cell(const std::string& kind, const LayerWeights& weights) {
  if (kind == "min_gru") return min_gru_cell(weights);
  if (kind == "slstm") return slstm_cell(weights);
  if (kind == "mlstm") return mlstm_cell(weights);
  if (kind == "mamba") return mamba_cell(weights);
  return kind == "mamba2" ? mamba2_cell(weights) : rwkv7_cell(weights, true);
}

double time_step(const std::string& kind, const Arrays& arrays) {
  Streams streams{Model(make_cell(kind, {arrays, "w."}))};
  std::vector<StreamId> ids(arrays.at("x").shape(1));
  std::iota(ids.begin(), ids.end(), 0);
  for (const StreamId id : ids) streams.open(id);
  const Tensor error = flatten(streams.step(ids, arrays.at("x")))[0] - arrays.at("y");
  if (!(reduce_max(abs(error)).item<float>() < 1e-4)) throw std::runtime_error("it is wrong");
  const Nest<Tensor> frame = slice(arrays.at("x"), 0, 0, 1);
  Nest<Tensor> outputs;
  return bench::median_us([&] { streams.step_into(outputs, ids, frame); });
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::vector<std::string> words(argv, argv + argc);
    std::cout << time_step(words.at(1), read_arrays(words.at(2)).arrays) << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
