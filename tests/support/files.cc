#include "support/files.h"

#include <fstream>
#include <random>
#include <sstream>

#include "support/cells.h"

namespace nestrnn::test {

namespace fs = std::filesystem;

FileTest::FileTest()
    : folder_(fs::temp_directory_path() /
              ("nestrnn-test-" + std::to_string(std::random_device()()))) {
  fs::create_directories(folder_);
}

FileTest::~FileTest() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

fs::path FileTest::put(const std::string& name, const std::string& bytes) const {
  std::ofstream(path(name), std::ios::binary) << bytes;
  return path(name);
}

fs::path FileTest::put_arrays(const std::string& name, const Arrays& arrays) const {
  write_arrays(path(name),
               {name.ends_with(".npz") ? FileFormat::npz : FileFormat::safetensors, arrays});
  return path(name);
}

std::string FileTest::bytes_of(const std::string& name) const {
  std::ostringstream bytes;
  bytes << std::ifstream(path(name), std::ios::binary).rdbuf();
  return bytes.str();
}

int64_t FileTest::file_count() const {
  return std::distance(fs::directory_iterator(folder_), fs::directory_iterator());
}

fs::path data_file(const std::string& name) {
  const char* moved = std::getenv("NESTRNN_TEST_DATA");  // as in the GPU bundle
  return fs::path(moved != nullptr ? moved : NESTRNN_TEST_DATA) / name;
}

Arrays state_dict(int64_t gates, int64_t inputs, int64_t units, int layers,
                  const std::string& prefix) {
  Weights draw;
  Arrays arrays;
  for (int layer = 0; layer < layers; ++layer) {
    const RecurrentWeights weights = draw.recurrent(gates, layer == 0 ? inputs : units, units);
    const auto name = [&](const char* role) {
      return prefix + role + "_l" + std::to_string(layer);
    };
    arrays[name("weight_ih")] = weights.input;
    arrays[name("weight_hh")] = weights.recurrent;
    arrays[name("bias_ih")] = weights.bias;
    arrays[name("bias_hh")] = weights.recurrent_bias;
  }
  return arrays;
}

Tensors as_nest(const Arrays& arrays) { return dict_of<Tensor>({arrays.begin(), arrays.end()}); }

}  // namespace nestrnn::test
