#include "support/published.h"

#include <fstream>
#include <set>
#include <sstream>

#include <nlohmann/json.hpp>

#include "support/files.h"

namespace nestrnn::test {

namespace fs = std::filesystem;

Tensors Case::frames(const Model& loaded, int64_t first, int64_t streams) const {
  const Arrays recording = read_arrays(folder / "stream.npz").arrays;
  Arrays inputs;
  for (const std::string& name : loaded.input_names()) {
    const Tensor& all = recording.at(name);
    inputs[name] =
        gather(all, mod(expand_dims(arange(streams), 0) + first, all.shape(0))).to(loaded.device());
  }
  return as_nest(inputs);
}

std::vector<fs::path> folders_under(const std::string& folders) {
  std::vector<fs::path> all;
  std::istringstream list(folders);
  for (std::string root; std::getline(list, root, ':');) {
    const std::set<fs::path> sorted(fs::directory_iterator(root), {});
    all.insert(all.end(), sorted.begin(), sorted.end());
  }
  return all;
}

std::vector<Case> cases_under(const std::string& folders) {
  std::vector<Case> cases;
  for (const fs::path& folder : folders_under(folders)) {
    if (!fs::exists(folder / "stream.npz") || !fs::exists(folder / "case.json")) continue;
    const auto json = nlohmann::json::parse(std::ifstream(folder / "case.json"));
    if (!json.contains("state") || json.contains("streams")) continue;
    std::vector<StatePair> state;
    for (const auto& pair : json.at("state").items())
      state.push_back({pair.key(), pair.value().get<std::string>()});
    cases.push_back({folder, folder / json.value("model", "model.onnx"), state,
                     json.at("stream_atol").get<double>()});
  }
  return cases;
}

}  // namespace nestrnn::test
