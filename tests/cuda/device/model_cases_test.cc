// NESTRNN_CASES names a folder. Under it, each case has an input.npz beside its model.
#include <iostream>

#include "cuda/device/compare.h"
#include "support/files.h"

namespace nestrnn::test {
namespace {

namespace fs = std::filesystem;

Tensors run_model(const fs::path& file, WeightSource source, const Arrays& arrays, Device device) {
  if (!is_onnx(file)) {
    Session session(Model::load(file, {.weights = source, .device = device}));
    const RnnResult result = session.run(cast(arrays.at("input"), DType::float32).to(device));
    return tuple(result.outputs, result.state);
  }
  const Graph graph = Graph::load(file, {.device = device});
  Arrays inputs;
  for (const GraphPort& port : graph.inputs()) {
    if (arrays.contains(port.name))
      inputs[port.name] = cast(arrays.at(port.name), port.spec.dtype()).to(device);
  }
  return tuple(as_nest(graph.run(inputs)), as_nest(graph.run(inputs)));  // eager, then compiled
}

// False if the CPU refuses it too, as it does a damaged file, or one that needs options.
bool compare(const fs::path& file, WeightSource source) {
  Arrays arrays;
  try {
    arrays = read_arrays(file.parent_path() / "input.npz").arrays;
    run_model(file, source, arrays, Device::cpu());
  } catch (const std::exception&) {
    return false;
  }
  const auto run = [&](Device device) { return run_model(file, source, arrays, device); };
  EXPECT_NO_THROW(EXPECT_TRUE(agrees(run, 2e-3)) << file) << file;
  return true;
}

TEST(CudaModelCases, AgreeWithTheCpu) {
  const char* folder = std::getenv("NESTRNN_CASES");
  if (folder == nullptr) GTEST_SKIP() << "set NESTRNN_CASES to a folder of model cases";
  int64_t compared = 0;
  int64_t refused = 0;
  for (const fs::path& file : fs::recursive_directory_iterator(folder)) {
    if (file.stem() != "model" || !fs::exists(file.parent_path() / "input.npz")) continue;
    const bool has_run = compare(file, WeightSource::pytorch) || compare(file, WeightSource::keras);
    ++(has_run ? compared : refused);
  }
  std::cout << compared << " models compared; the CPU refuses " << refused << " without options\n";
  EXPECT_GT(compared, 0);
}

}  // namespace
}  // namespace nestrnn::test
