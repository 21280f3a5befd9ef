#include "support/cells.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

class OnnxRefusals : public GraphTest {
 protected:
  static GraphWriter start() { return GraphWriter().input("x", {2}).output("y", {2}); }

  Verdict refuses(const GraphWriter& graph, const std::string& text, ErrorCode code,
                  const LoadOptions& options = {}) const {
    return throws([&] { load(graph, options); }, text, code);
  }
};

TEST_F(OnnxRefusals, NameAllThatIsUnsupportedAtOnce) {
  GraphWriter branch;
  branch.node("GridSample", {"x"}, {"z"}).output("z", {2});
  const GraphWriter graph =
      start()
          .declared("w", 14, {2})
          .node("Frobnicate", {"x", "w"}, {"a"})
          .node("If", {"a"}, {"y"}, {{"then_branch", &branch}, {"else_branch", &branch}});
  EXPECT_TRUE(
      refuses(graph, "Frobnicate, GridSample (detection and image processing), the dtype complex64",
              ErrorCode::unsupported));
  EXPECT_EQ(inspect_graph(put("old.onnx", graph.model(6))).unsupported.size(), 4);
}

TEST_F(OnnxRefusals, NameTheOperatorsOfAModelWithNoStandardOpset) {
  const GraphWriter graph = start().node("ai.onnx.ml.Binarizer", {"x"}, {"y"});
  const std::string import =
      "\x42\x0e\x0a\x0a"
      "ai.onnx.ml\x10\x01";
  EXPECT_TRUE(throws([&] { Graph::load_bytes(graph.model(0) + import); },
                     "Binarizer (classical machine learning)", ErrorCode::unsupported));
}

TEST_F(OnnxRefusals, NameAnAttributeOrDtype) {
  constexpr auto kCode = ErrorCode::unsupported;
  EXPECT_TRUE(
      refuses(start().node("Relu", {"x"}, {"y"}, {{"slope", 1}}), "attribute slope", kCode));
  EXPECT_TRUE(refuses(start().node("Pad", {"x"}, {"y"}, {{"mode", "mirror"}}), "'mirror'", kCode));
  EXPECT_TRUE(refuses(start().node("Cast", {"x"}, {"y"}, {{"to", 8}}), "string", kCode));
  EXPECT_TRUE(refuses(start().node("Cast", {"x"}, {"y"}, {{"to", 17}}), "float8", kCode));
}

TEST_F(OnnxRefusals, NameACycleOrAMissingValue) {
  constexpr auto kCode = ErrorCode::bad_file;
  EXPECT_TRUE(
      refuses(start().node("Add", {"x", "a"}, {"y"}).node("Neg", {"y"}, {"a"}), "cycle", kCode));
  EXPECT_TRUE(refuses(start().node("Neg", {"gh\nost"}, {"y"}), "'gh\\x0aost' is missing", kCode));
  EXPECT_TRUE(refuses(start().node("Neg", {"x"}, {"y"}).node("Abs", {"x"}, {"y"}), "twice", kCode));
  EXPECT_TRUE(refuses(start().declared("y", 1, {1000, 1000}), "expected 1000000 values", kCode));
}

TEST_F(OnnxRefusals, AFileThatIsCutAnywhere) {
  const std::string whole =
      start().constant("w", zeros({2})).node("Add", {"x", "w"}, {"y"}).model();
  for (size_t size = 1; size < whole.size(); ++size) {
    EXPECT_TRUE(throws([&] { Graph::load(put("cut.onnx", whole.substr(0, size))); }, "truncated",
                       ErrorCode::bad_file))
        << size;
  }
}

TEST_F(OnnxRefusals, WhatPassesALimit) {
  constexpr auto kCode = ErrorCode::limit_exceeded;
  GraphWriter nested;
  nested.output("x", {2});
  for (int depth = 0; depth < 33; ++depth)
    nested = GraphWriter().node("If", {"x"}, {"y"}, {{"then_branch", &nested}}).output("y", {2});
  EXPECT_TRUE(refuses(nested, "more than 32 deep (max_depth)", kCode));

  const GraphWriter vast = start().constant("size", Tensor::of<int64_t>({1 << 20, 1 << 20}));
  EXPECT_TRUE(
      refuses(GraphWriter(vast).node("ConstantOfShape", {"size"}, {"y"}), "max_bytes", kCode));
  EXPECT_TRUE(
      refuses(GraphWriter(vast).constant("w", zeros({1, 1})).node("Tile", {"w", "size"}, {"y"}),
              "max_bytes", kCode));
  EXPECT_TRUE(refuses(vast, "max_tensors", kCode, {.limits = {.max_tensors = 2}}));
}

TEST_F(OnnxRefusals, CopiesOfOneWeightThatPassTheLimit) {
  const auto chain = [](const std::string& op, const Tensor& weight, bool has_biases = false) {
    GraphWriter graph;
    graph.input("0", {1, 256, 256}).constant("w", weight);
    for (int i = 0; i < 60; ++i) {
      GraphWriter::Names inputs{std::to_string(i), "w"};
      if (has_biases) graph.constant(inputs.emplace_back("b" + inputs[0]), full({256}, i));
      graph.node(op, inputs, {std::to_string(i + 1)});
    }
    return graph.output("60", {1, 256, 256});
  };
  const LoadOptions tight{.limits = {.max_bytes = 400'000}};
  EXPECT_TRUE(refuses(chain("Conv", zeros({256, 256, 1}), true), "max_bytes",
                      ErrorCode::limit_exceeded, tight));
  // Nodes with the same weights share one packed copy.
  const Tensor identity = cast(equal(expand_dims(arange(256), 1), arange(256)), DType::float32);
  const Tensor x = counting({1, 256, 256});
  EXPECT_TRUE(same(load(chain("MatMul", identity), tight).run({{"0", x}})["60"], x));
  EXPECT_TRUE(same(load(chain("Conv", expand_dims(identity, 2)), tight).run({{"0", x}})["60"], x));
}

TEST_F(OnnxRefusals, ExternalDataOutsideTheFolder) {
  std::filesystem::create_directory(path("inner"));
  const std::filesystem::path outside = put("outside", std::string(8, '\0'));
  put("inner/inside", std::string(8, '\0'));
  std::filesystem::create_symlink(outside, path("inner/link"));
  const auto load_from = [&](const std::string& location) {
    return Graph::load(put("inner/model.onnx", start().declared("y", 1, {2}, location).model()));
  };
  for (const std::string& location :
       GraphWriter::Names{"../outside", outside, "link", "a/../../outside"})
    EXPECT_TRUE(
        throws([&] { load_from(location); }, "inside the model's folder", ErrorCode::bad_file));
  const Graph graph = load_from("inside");
  put("inner/inside", "");  // neither file is needed any more
  put("inner/model.onnx", "");
  EXPECT_TRUE(same(graph.run({{"x", zeros({2})}})["y"], zeros({2})));
}

TEST_F(OnnxRefusals, InputsAndOptionsThatDontFit) {
  constexpr auto kCode = ErrorCode::invalid_argument;
  const GraphWriter graph = start().node("Neg", {"x"}, {"y"});
  EXPECT_TRUE(throws([&] { load(graph).run({}); }, "the input x is missing"));
  EXPECT_TRUE(throws([&] { load(graph).run({{"x", zeros({2})}, {"z", zeros({2})}}); },
                     "no input named z; it has x"));
  EXPECT_TRUE(refuses(graph, "no output named z", kCode, {.state = {{"x", "z"}}}));
  EXPECT_TRUE(refuses(graph, "expected float32[2]", kCode, {.bound_inputs = {{"x", zeros({3})}}}));
  EXPECT_TRUE(refuses(graph, "files of weights", kCode, {.prefix = "rnn."}));
  EXPECT_TRUE(
      throws([&] { Model::load(put_arrays("w.npz", state_dict(4, 2, 2)), {.carry_state = true}); },
             "for ONNX"));
}

}  // namespace
}  // namespace nestrnn::test
