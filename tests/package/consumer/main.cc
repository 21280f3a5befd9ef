// Streams the first row of a reference case, and compares the result with PyTorch's.
#include <array>
#include <iostream>

#include <nestrnn/nestrnn.h>

using namespace nestrnn;

int main(int argc, char** argv) try {
  if (argc != 2) return 2;
  const std::filesystem::path folder = argv[1];
  const Model model = Model::load(folder / "model.safetensors");
  Arrays input = read_arrays(folder / "input.npz").arrays;
  std::vector<Tensor> state;
  for (const std::string& name : model.state_names()) state.push_back(slice(input[name], 0, 0, 1));

  Streams streams(model, {.initial_state = pack_sequence_as(model.cell().spec().state, state)});
  streams.open(1);
  const Tensor output = streams.step(std::array<StreamId, 1>{1}, slice(input["input"], 1, 0, 1));
  const Tensor expected = read_arrays(folder / "expected.npz").arrays["output"];
  try {
    streams.close(2);
  } catch (const Error&) {  // which crosses from the shared library with its type intact
    return reduce_max(abs(output - slice(expected, 1, 0, 1))).item<float>() < 1e-5 ? 0 : 1;
  }
  return 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
