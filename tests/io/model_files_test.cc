// Where a model comes from: bytes, a hub's cache, or a file of another kind.
#include "support/cells.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

// y = x + w, where w is two floats in the file `location`.
std::string adding(const std::string& location) {
  return GraphWriter()
      .input("x", {2})
      .declared("w", 1, {2}, location)
      .node("Add", {"x", "w"}, {"y"})
      .output("y", {2})
      .model();
}

std::string one_and_two() { return "\0\0\x80\x3f\0\0\0\x40"s; }

class ModelFiles : public FileTest {
 protected:
  static Verdict adds_one_and_two(const fs::path& model) {
    return same(Graph::load(model).run({{"x", zeros({2})}})["y"], floats({1, 2}));
  }

  void link(const std::string& name, const std::string& target) const {
    fs::create_directories(path(name).parent_path());
    fs::remove(path(name));
    fs::create_symlink(target, path(name));
  }

  // A zip archive with members of these names.
  std::string zip_of(const std::vector<std::string>& names) const {
    Arrays arrays;
    for (const std::string& name : names)
      arrays[std::string(name.size() - 4, static_cast<char>('a' + arrays.size()))] = zeros({0});
    put_arrays("made.npz", arrays);
    std::string bytes = bytes_of("made.npz");
    for (size_t i = 0; const auto& array : arrays) {
      const std::string stand_in = array.first + ".npy";
      for (size_t at = 0; (at = bytes.find(stand_in)) != std::string::npos;)
        bytes.replace(at, stand_in.size(), names[i]);
      ++i;
    }
    return bytes;
  }
};

Verdict says(const std::function<void()>& action, const std::string& text) {
  try {
    action();
  } catch (const Error& error) {
    return Verdict(std::string(error.what()).find(text) != std::string::npos) << error.what();
  }
  return Verdict(false) << "it loads";
}

TEST_F(ModelFiles, LoadFromBytesAsFromAPath) {
  fs::copy(onnx_case("script-gru-chunk"), path("model.onnx"));
  put_arrays("model.npz", state_dict(4, 3, 5));
  put_arrays("model.safetensors", state_dict(3, 3, 5));
  for (const char* name : {"model.onnx", "model.npz", "model.safetensors"}) {
    const LoadOptions options{.auto_state = is_onnx(path(name))};
    const std::string bytes = bytes_of(name);
    const Model model = Model::load_bytes(bytes, options);
    EXPECT_EQ(model.fingerprint(), Model::load(path(name), options).fingerprint());
    EXPECT_TRUE(throws([&] { Model::load_bytes(bytes.substr(0, bytes.size() / 2), options); },
                       "truncated", ErrorCode::bad_file));
    EXPECT_TRUE(throws([&] { Model::load_bytes(bytes, {.limits = {.max_bytes = 16}}); },
                       "max_bytes", ErrorCode::limit_exceeded));
  }
  const fs::path folder = onnx_case("script-gru-chunk").parent_path();
  const Graph graph = Graph::load_bytes(bytes_of("model.onnx"));
  EXPECT_TRUE(near(as_nest(graph.run(read_arrays(folder / "input.npz").arrays)),
                   as_nest(read_arrays(folder / "expected.npz").arrays), 2e-5));
  EXPECT_TRUE(throws([&] { Graph::load_bytes(adding("w.data")); },
                     "w.data: a model that is given as bytes can't have external data"));
  EXPECT_TRUE(throws([&] { Graph::load_bytes(bytes_of("model.npz")); }, "a file of arrays",
                     ErrorCode::bad_file));
}

TEST_F(ModelFiles, TellTheirMetadata) {
  const std::string bytes =
      GraphWriter().input("x", {2}).node("Neg", {"x"}, {"y"}).output("y", {2}).model() +
      "\x12\x02me\x1a\x01"
      "7\x22\x03org\x28\x05\x32\x03\x64oc\x72\x0a\x0a\x04rate\x12\x02"
      "16";
  for (const ModelMetadata& metadata :
       {Graph::load_bytes(bytes).metadata(), Model::load_bytes(bytes).metadata(),
        inspect_graph(put("model.onnx", bytes)).metadata}) {
    EXPECT_EQ(
        metadata.producer_name + metadata.producer_version + metadata.domain + metadata.doc_string,
        "me7orgdoc");
    EXPECT_EQ(metadata.model_version, 5);
    EXPECT_EQ(metadata.properties, (std::map<std::string, std::string>{{"rate", "16"}}));
  }
  EXPECT_EQ(Graph::load(onnx_case("script-gru-chunk")).metadata().graph_name, "main_graph");
  const std::string weights =
      to_safetensors({.arrays = state_dict(3, 2, 2), .metadata = {{"a", "b"}}});
  EXPECT_EQ(Model::load_bytes(weights).metadata().properties.at("a"), "b");
}

TEST_F(ModelFiles, FindExternalDataInAHubsCacheAndNowhereElse) {
  for (const char* folder : {"hub/repo/blobs", "hub/other/blobs", "hub/blobs/ab", "plain"})
    fs::create_directories(path(folder));
  for (const char* name : {"hub/repo/blobs/d", "hub/other/blobs/d", "hub/blobs/ab/d", "plain/d"})
    put(name, one_and_two());
  for (const char* name : {"hub/repo/blobs/m", "hub/blobs/ab/m", "plain/m"})
    put(name, adding("model.data"));
  link("hub/repo/blobs/shared-m", "../../blobs/ab/m");
  link("hub/repo/blobs/shared-d", "../../blobs/ab/d");
  link("hub/repo/blobs/escape", "../../../plain/d");
  const auto snapshot = [&](const std::string& model, const std::string& data) {
    link("hub/repo/snapshots/1/onnx/model.onnx", "../../../" + model);
    link("hub/repo/snapshots/1/onnx/model.data", "../../../" + data);
    return path("hub/repo/snapshots/1/onnx/model.onnx");
  };
  const auto refuses = [&](const fs::path& model) {
    return throws([&] { Graph::load(model); }, "inside the model's folder", ErrorCode::bad_file);
  };
  EXPECT_TRUE(adds_one_and_two(snapshot("blobs/m", "blobs/d")));
  EXPECT_TRUE(adds_one_and_two(snapshot("blobs/m", "blobs/shared-d")));
  EXPECT_TRUE(adds_one_and_two(snapshot("blobs/shared-m", "blobs/shared-d")));
  EXPECT_TRUE(refuses(snapshot("blobs/m", "../other/blobs/d")));
  EXPECT_TRUE(refuses(snapshot("blobs/m", "blobs/escape")));
  EXPECT_TRUE(refuses(snapshot("blobs/m", "../../plain/d")));
  EXPECT_TRUE(refuses(snapshot("../../plain/m", "../../plain/d")));
  put("hub/repo/blobs/climbs", adding("../../../blobs/d"));
  EXPECT_TRUE(refuses(snapshot("blobs/climbs", "blobs/d")));
  fs::remove(snapshot("blobs/m", "blobs/d"));
  EXPECT_TRUE(refuses(put("hub/repo/snapshots/1/onnx/model.onnx", adding("model.data"))));
}

TEST_F(ModelFiles, OfAnotherKindAreNamedWhateverTheyAreCalled) {
  const std::string rest(64, '\0');
  const std::vector<std::pair<std::string, std::string>> files{
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 8\n", "git lfs pull"},
      {"\x1c\0\0\0TFL3"s + rest, "TFLite"},
      {"\x08\0\0\0TFL3"s + rest, "--tflite"},
      {"\x14\0\0\0ORTM"s + rest, ".ort file"},
      {"GGUF\3\0\0\0{"s + rest, "GGUF"},
      {"\x89HDF\r\n\x1a\n" + rest, "Keras"},
      {"\x80\x02\x8a\x0a" + rest, "pickle"},
      {"<?xml version=\"1.0\"?>\n<net name=\"m\" version=\"11\">", "OpenVINO"},
      {"\n\n<!DOCTYPE html><html></html>", "web page"},
      {"\x0a\x10\x0a\x01x\x12\x0bPlaceholder", "GraphDef"},
      {zip_of({"m/data.pkl", "m/constants.pkl"}), "TorchScript"},
      {zip_of({"m/data.pkl", "m/version"}), "torch.save"},
      {zip_of({"config.json", "model.weights.h5"}), "Keras archive"},
      {zip_of({"model.onnx"}), "unpack"}};
  const fs::path model = put("uses-it.onnx", adding("file"));
  for (const auto& file : files) {
    const std::string& bytes = file.first;
    const std::string& kind = file.second;
    for (const char* name : {"file", "file.onnx", "file.safetensors"}) {
      EXPECT_TRUE(says([&] { Model::load(put(name, bytes)); }, kind));
      EXPECT_TRUE(says([&] { Graph::load(path(name)); }, kind));
    }
    EXPECT_TRUE(says([&] { Model::load_bytes(bytes); }, kind));
    EXPECT_TRUE(throws([&] { Graph::load(model); }, kind, ErrorCode::bad_file));
  }
  fs::create_directory(path("saved"));
  const fs::path saved = put("saved/saved_model.pb", "\x08\x01\x12\x40\x0a\x3e" + rest.substr(2));
  EXPECT_TRUE(says([&] { Model::load(saved); }, "--saved-model"));
  EXPECT_TRUE(says([&] { Model::load(path("saved")); }, "--saved-model"));
  EXPECT_TRUE(says([&] { Graph::load(path("saved")); }, "--saved-model"));
}

TEST_F(ModelFiles, AreNotTakenForAnotherKindByChance) {
  const fs::path model = put("model.onnx", "\x08\x08\x12\x09ORTModule" + adding("data"));
  for (const std::string& start : {"\x80\x02\0\0"s, "<a\0\0"s, "\x1f\x8b\x08\0"s, "{\"\0\0"s}) {
    put("data", start + one_and_two().substr(4));
    EXPECT_EQ(Graph::load(model).run({{"x", zeros({2})}})["y"].to_vector<float>()[1], 2);
  }
}

}  // namespace
}  // namespace nestrnn::test
