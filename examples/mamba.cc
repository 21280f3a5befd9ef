// Generates from a Mamba or Mamba-2 checkpoint in the Hugging Face layout, for many prompts at
// once. Each line of PROMPTS has token ids, and gets a line with the next COUNT, decoded greedily.
//
//   nestrnn_example_mamba FOLDER PROMPTS COUNT
#include <fstream>
#include <iostream>
#include <iterator>
#include <numeric>
#include <regex>
#include <sstream>

#include <nestrnn/nestrnn.h>
#include <nlohmann/json.hpp>

namespace {

using namespace nestrnn;
namespace fs = std::filesystem;

std::ifstream open(const fs::path& path) {
  std::ifstream file(path);
  if (!file) throw std::runtime_error("can't read " + path.string());
  return file;
}

// A large checkpoint comes in several files.
Arrays read_weights(const fs::path& folder) {
  Arrays all;
  for (const auto& file : fs::directory_iterator(folder)) {
    if (file.path().extension() == ".safetensors") all.merge(read_arrays(file).arrays);
  }
  return all;
}

nlohmann::json read_config(const fs::path& folder) {
  std::ostringstream text;
  text << open(folder / "config.json").rdbuf();
  // Older versions of transformers write a bare Infinity, which is not JSON.
  auto config = nlohmann::json::parse(
      std::regex_replace(text.str(), std::regex(R"(([\s,:\[])Infinity\b)"), "$1null"));
  const auto limit = config.value("time_step_limit", nlohmann::json::array({0, nullptr}));
  if (limit.at(0) != 0 || limit.at(1).is_number())
    throw std::runtime_error("expected a time_step_limit from 0 to infinity, got " + limit.dump());
  return config;
}

// A cell from token ids [B] to logits [B, vocabulary].
Cell language_model(const fs::path& folder) {
  const nlohmann::json config = read_config(folder);
  const std::string kind = config.at("model_type");
  if ((kind != "mamba" && kind != "mamba2") || config.value("hidden_act", "silu") != "silu")
    throw std::runtime_error("expected the model_type mamba or mamba2, with silu");
  const double epsilon = config.at("layer_norm_epsilon");
  const Arrays weights = read_weights(folder);
  const auto weight = [&](const std::string& name) {
    if (!weights.contains(name)) throw std::runtime_error("the weight " + name + " is missing");
    return cast(weights.at(name), DType::float32);
  };
  const Tensor table = weight("backbone.embeddings.weight");
  const auto norm = [&](const std::string& name) {
    const RmsNormOptions options{weight(name + ".weight"), epsilon};
    return compile(
        Cell({.output = per_row({table.shape(1)})}, [=](const Tensor& x, const Nest<Tensor>& none) {
          return Step{rms_norm(x, options), none};
        }));
  };

  std::vector<Cell> layers{Embedding(table)};
  for (int i = 0; i < config.at("num_hidden_layers"); ++i) {
    const std::string layer = "backbone.layers." + std::to_string(i);
    const LayerWeights own{weights, layer + ".mixer."};
    const Cell mixer =
        kind == "mamba" ? mamba_cell(own) : mamba2_cell(own, {config.at("n_groups"), epsilon});
    layers.push_back(residual_cell(stack_cells({norm(layer + ".norm"), mixer})));
  }
  layers.push_back(norm("backbone.norm_f"));
  layers.push_back(Linear(weights.contains("lm_head.weight") ? weight("lm_head.weight") : table));
  return stack_cells(layers);
}

std::vector<Nest<Tensor>> read_prompts(const fs::path& path) {
  std::vector<Nest<Tensor>> prompts;
  std::ifstream file = open(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    const std::vector<int64_t> ids{std::istream_iterator<int64_t>(words), {}};
    if (ids.empty() || !words.eof()) throw std::runtime_error("expected token ids on each line");
    prompts.emplace_back(Tensor::of<int64_t>(ids, {std::ssize(ids)}));
  }
  if (prompts.empty()) throw std::runtime_error("expected at least one prompt");
  return prompts;
}

void generate(const Cell& model, const std::vector<Nest<Tensor>>& prompts, int64_t count) {
  const int64_t batch = std::ssize(prompts);
  Streams streams(Model(model), {.capacity = batch});
  std::vector<StreamId> ids(batch);
  std::iota(ids.begin(), ids.end(), 0);
  for (const StreamId id : ids) streams.open(id);

  // The prompts go in as one padded chunk, and each stream is then fed the token that it last
  // chose.
  const auto [tokens, lengths] = *padded_batch(prompts, batch).begin();
  const Tensor choices = argmax(streams.step(ids, transpose(tokens.leaf()), lengths).leaf());
  Tensor next = slice(reverse_sequence(choices, lengths), 0, 0, 1);  // [1, B]
  std::vector<std::string> lines(batch);
  for (int64_t step = 0; step < count; ++step) {
    if (step > 0) next = argmax(streams.step(ids, next).leaf());
    for (size_t row = 0; const int64_t token : next.to_vector<int64_t>())
      lines[row++].append(step > 0 ? " " : "").append(std::to_string(token));
  }
  for (const std::string& line : lines) std::cout << line << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc != 4) throw std::runtime_error("usage: nestrnn_example_mamba FOLDER PROMPTS COUNT");
    generate(language_model(argv[1]), read_prompts(argv[2]), std::stoi(argv[3]));
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
