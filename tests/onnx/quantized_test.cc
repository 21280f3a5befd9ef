// Quantised graphs.
#include "nestrnn/serve/diagnostics.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

using Ints = std::vector<int64_t>;

constexpr DType kU8 = DType::uint8;
constexpr DType kI8 = DType::int8;

Tensor real(const Tensor& x) { return cast(x, DType::float32); }
Tensor scalar(double value, DType dtype = DType::float32) { return full({}, value, dtype); }

// From `lowest` to `highest`, in no simple order.
Tensor levels(const Shape& shape, int lowest, int highest, DType dtype) {
  const Tensor n = counting(shape, DType::int64);
  return cast(mod(mod(n * n * 31 + n * 17, 1009), highest - lowest + 1) + lowest, dtype);
}

// As quantize_dynamic writes x times the weights w, with the scale w_scale.
GraphWriter& add_dynamic(GraphWriter& graph, const std::string& op,
                         const std::map<std::string, GraphWriter::Attribute>& attributes = {}) {
  graph.node("DynamicQuantizeLinear", {"x"}, {"q", "scale", "zero"});
  graph.node("Mul", {"scale", "w_scale"}, {"scales"});
  graph.node(op, {"q", "w", "zero"}, {"sums"}, attributes);
  return graph.node("Cast", {"sums"}, {"real"}, {{"to", 1}}).node("Mul", {"real", "scales"}, {"y"});
}

class Quantized : public GraphTest {
 protected:
  Tensor y_of(const GraphWriter& graph, const Tensor& x) const {
    return load(graph).run({{"x", x}}).at("y");
  }
  Model model(const GraphWriter& graph, const LoadOptions& options = {}) const {
    return Model::load(put("model.onnx", graph.model()), options);
  }
};

TEST_F(Quantized, QuantizeRoundsToEvenAndSaturates) {
  GraphWriter graph;
  graph.input("x", {5}).constant("s", scalar(2)).constant("z", scalar(1, kI8));
  graph.node("QuantizeLinear", {"x", "s", "z"}, {"y"}).output("y", {5}, kI8);
  EXPECT_TRUE(same(y_of(graph, floats({1, 3, -5, 1000, -kInfinity})),
                   cast(floats({1, 3, -1, 127, -128}), kI8)));
}

TEST_F(Quantized, ScalesApplyByAxisOrByBlock) {
  GraphWriter graph;
  graph.input("x", {2, 3}).output("y", {2, 3}).constant("rows", floats({1, 10}));
  graph.constant("blocks", floats({1, 2, 3, 4}, {2, 2}));
  graph.node("QuantizeLinear", {"x", "rows"}, {"q"}, {{"axis", 0}, {"output_dtype", 22}});  // int4
  graph.node("DequantizeLinear", {"q", "blocks"}, {"y"}, {{"block_size", 2}});
  EXPECT_TRUE(same(y_of(graph, floats({1, 9, -9, 10, 20, 30}, {2, 3})),
                   floats({1, 7, -16, 3, 6, 12}, {2, 3})));
  graph = GraphWriter().input("x", {2, 3}).output("y", {2, 3}, kU8).constant("s", floats({1, 2}));
  graph.node("QuantizeLinear", {"x", "s"}, {"y"});
  EXPECT_TRUE(throws([&] { y_of(graph, zeros({2, 3})); }, "one for each index of axis 1"));
}

TEST_F(Quantized, DynamicQuantizeLinearAloneFollowsTheSpecification) {
  GraphWriter graph;
  graph.input("x", {3}).node("DynamicQuantizeLinear", {"x"}, {"y", "scale", "zero"});
  graph.output("y", {3}, kU8).output("scale", {}).output("zero", {}, kU8);
  EXPECT_TRUE(same(as_nest(load(graph).run({{"x", floats({-110, 5, 400})}})),
                   dict({{"y", cast(floats({0, 57, 255}), kU8)},
                         {"scale", scalar(2)},
                         {"zero", scalar(55, kU8)}})));
  EXPECT_TRUE(same(y_of(graph, zeros({3})), zeros({3}, kU8)));
}

// float32 alone would round these sums, and pairs of int16 would saturate.
TEST_F(Quantized, DeepSumsOfLargeBytesAreExact) {
  constexpr int64_t kDepth = 5001;
  const Tensor x = levels({1, kDepth}, 250, 255, kU8);
  const Tensor w = levels({2, kDepth}, -128, -120, kI8);
  const Tensor sums = reduce_sum(cast(x, DType::int32) * (cast(w, DType::int32) - 127), {{1}});
  for (const std::string op : {"MatMulInteger", "ConvInteger"}) {
    const bool is_conv = op == "ConvInteger";
    const Tensor input = is_conv ? expand_dims(x, 2) : x;
    const Tensor weight = is_conv ? expand_dims(w, 2) : transpose(w);
    const Tensor want = reshape(sums, is_conv ? Shape{1, 2, 1} : Shape{1, 2});
    GraphWriter graph;
    graph.input("x", input.shape(), kU8).constant("z", scalar(127, kI8));
    graph.node(op, {"x", "w", "", "z"}, {"y"}).output("y", want.shape(), DType::int32);
    GraphWriter fed = graph;
    EXPECT_TRUE(same(y_of(graph.constant("w", weight), input), want)) << op;
    fed.input("w", weight.shape(), kI8);
    EXPECT_TRUE(same(load(fed).run({{"x", input}, {"w", weight}}).at("y"), want)) << op;
  }
}

TEST_F(Quantized, AConvolutionPadsWithItsZeroPoint) {
  GraphWriter graph;
  graph.input("x", {1, 1, 2}, kU8).constant("xs", scalar(0.5)).constant("xz", scalar(100, kU8));
  graph.constant("w", cast(floats({1, 2, 4, 3}, {2, 1, 2}), kI8)).constant("ws", floats({1, 2}));
  graph.constant("wz", cast(floats({0, 1}), kI8)).constant("b", Tensor::of({4, -2}));
  graph.constant("ys", scalar(1)).constant("yz", scalar(10, kU8)).output("y", {1, 2, 2}, kU8);
  graph.node("QLinearConv", {"x", "xs", "xz", "w", "ws", "wz", "ys", "yz", "b"}, {"y"},
             {{"pads", Ints{1, 0}}});
  EXPECT_TRUE(same(y_of(graph, cast(floats({102, 90}, {1, 1, 2}), kU8)),
                   cast(floats({14, 3, 12, 0}, {1, 2, 2}), kU8)));
}

TEST_F(Quantized, ElementwiseOperatorsAndGemmRescale) {
  GraphWriter graph;
  graph.input("x", {1, 2}, kI8).constant("half", scalar(0.5)).constant("one", scalar(1));
  graph.constant("z", scalar(2, kI8)).constant("w", cast(floats({3, 4}, {1, 2}), kI8));
  graph.node("com.microsoft.QLinearAdd", {"x", "half", "z", "x", "one", "", "one"}, {"a"});
  graph.constant("c", Tensor::of({7})).output("y", {1, 1});
  graph.node("com.microsoft.QGemm", {"a", "one", "z", "w", "half", "z", "c"}, {"y"},
             {{"transB", 1}});
  // a is [14, -128], since -151 saturates.
  EXPECT_TRUE(same(y_of(graph, cast(floats({10, -100}, {1, 2}), kI8)), floats({-120.5}, {1, 1})));
}

TEST_F(Quantized, MatMulNBitsUnpacksWeightsAndZeroPoints) {
  GraphWriter graph;
  graph.input("x", {1, 17}).output("y", {1, 1}).constant("w", full({1, 2, 8}, 0x53, kU8));
  graph.constant("s", floats({1, 10})).constant("z", full({1}, 0x12, kU8));
  graph.node("com.microsoft.MatMulNBits", {"x", "w", "s", "z"}, {"y"},
             {{"K", 17}, {"N", 1}, {"block_size", 16}});
  EXPECT_TRUE(same(y_of(graph, counting({1, 17})), floats({56 + 64 * 3 + 16 * 20}, {1, 1})));
}

TEST_F(Quantized, ADynamicProductTakesItsInputUnroundedAndSoStreams) {
  const Tensor w = levels({3, 2, 2}, -127, 127, kI8);
  const Tensor x = real(levels({1, 2, 6}, -500, 500, DType::int32)) / 16;
  const auto start = [] {
    return GraphWriter().input("x", {1, 2, kUnknown}).output("y", {1, 3, kUnknown});
  };
  GraphWriter twin = start();
  twin.constant("w", real(w) / 4).node("Conv", {"x", "w"}, {"y"}, {{"pads", Ints{1, 0}}});
  GraphWriter graph = start();
  graph.constant("w", w).constant("w_scale", scalar(0.25));
  add_dynamic(graph, "ConvInteger", {{"pads", Ints{1, 0}}});
  const Tensor want = y_of(twin, x);
  EXPECT_TRUE(same(y_of(graph, x), want));
  Session session(model(graph, {.carry_state = true}));
  const Tensor chunks = expand_dims(stack({slice(x, 2, 0, 3), slice(x, 2, 3, 6)}), 1);
  const Tensor y = session.run(dict({{"x", chunks}})).outputs["y"].leaf();
  EXPECT_TRUE(same(squeeze(concat(unstack(y), 3), 0), want));
}

TEST_F(Quantized, ADynamicLstmIsItsFloatTwin) {
  const Tensor w = levels({2, 3, 8}, 0, 255, kU8);
  const Tensor r = levels({2, 2, 8}, 0, 255, kU8);
  const Tensor scales = (counting({2, 8}) + 1) / 2048;
  const Tensor zeros = levels({2, 8}, 120, 135, kU8);
  const auto widened = [&](const Tensor& q) {
    return transpose((real(q) - expand_dims(real(zeros), 1)) * expand_dims(scales, 1), {0, 2, 1});
  };
  const std::map<std::string, GraphWriter::Attribute> attributes{{"direction", "bidirectional"},
                                                                 {"hidden_size", 2}};
  GraphWriter graph = GraphWriter().input("x", {4, 1, 3}).output("y", {4, 2, 1, 2});
  GraphWriter twin = graph;
  graph.constant("w", w).constant("r", r).constant("s", scales).constant("z", zeros);
  graph.node("com.microsoft.DynamicQuantizeLSTM",
             {"x", "w", "r", "", "", "", "", "", "s", "z", "s", "z"}, {"y"}, attributes);
  twin.constant("w", widened(w)).constant("r", widened(r));
  twin.node("LSTM", {"x", "w", "r"}, {"y"}, attributes);
  const Tensor x = counting({4, 1, 3}) / 10;
  EXPECT_TRUE(same(y_of(graph, x), y_of(twin, x)));
}

TEST_F(Quantized, LargeWeightsStayInt8WithTheValuesOfTheFile) {
  const auto product = [&](const Tensor& w, bool stays_int8) {
    GraphWriter graph;
    graph.input("x", {1, w.shape(0)}).output("y", {1, w.shape(1)});
    add_dynamic(graph.constant("w", w).constant("w_scale", scalar(0.01)), "MatMulInteger");
    EXPECT_EQ(detail::describe_plan(model(graph)).find("linear on rows") != std::string::npos,
              stays_int8);
    const Tensor x = expand_dims(real(equal(arange(w.shape(0)), 5)), 0);
    EXPECT_TRUE(near(y_of(graph, x), slice(real(w), 0, 5, 6) * 0.01));
  };
  product(levels({512, 512}, -100, 100, kI8), true);  // which 127 steps would round
  product(levels({512, 512}, -128, 127, kI8), true);
  product(levels({512, 512}, 0, 200, kU8), true);
  product(levels({512, 512}, 100, 255, kU8), false);  // whose sums could overflow
  product(levels({16, 16}, -100, 100, kI8), false);
}

TEST_F(Quantized, TheInt8KernelsGiveExactSumsWithZeroPoints) {
  const Tensor x = levels({7, 301}, 0, 255, kU8);
  const Tensor w = levels({301, 250}, 0, 255, kU8);
  const Tensor zero = levels({250}, 60, 200, kU8);
  const auto wide = [](const Tensor& q) { return cast(q, DType::float64); };
  const Tensor want = cast(matmul(wide(x) - 3, wide(w) - wide(zero)), DType::int32);
  GraphWriter graph;
  graph.input("x", x.shape(), kU8).constant("w", w).constant("xz", scalar(3, kU8));
  graph.constant("wz", zero).node("MatMulInteger", {"x", "w", "xz", "wz"}, {"y"});
  graph.output("y", want.shape(), DType::int32);
  EXPECT_NE(detail::describe_plan(model(graph)).find("linear on rows"), std::string::npos);
  for_each_instruction_set([&] { EXPECT_TRUE(same(y_of(graph, x), want)); });
}

TEST_F(Quantized, StreamsBatchInFusedMapsAndKeepTheirBits) {
  GraphWriter graph;
  graph.input("x", {1, 8}).output("y", {1, 4}).constant("w", levels({8, 4}, -127, 127, kI8));
  graph.constant("s", scalar(0.02)).constant("z", scalar(3, kI8));
  graph.node("QuantizeLinear", {"x", "s", "z"}, {"q"});
  graph.node("QLinearMatMul", {"q", "s", "z", "w", "s", "z", "s", "z"}, {"p"});
  graph.node("DequantizeLinear", {"p", "s", "z"}, {"y"});
  const std::string plan = detail::describe_plan(model(graph));
  for (const char* slow : {"cast", "a stream at a time"})
    EXPECT_EQ(plan.find(slow), std::string::npos) << plan;
  const Tensor x = real(levels({19, 1, 8}, -50, 50, DType::int32)) / 200;
  const Tensor y = Session(model(graph)).run(dict({{"x", expand_dims(x, 0)}})).outputs["y"].leaf();
  const Graph alone = load(graph);
  for (size_t i = 0; const Tensor& row : unstack(squeeze(y, 0)))
    EXPECT_TRUE(same(row, alone.run({{"x", unstack(x)[i++]}}).at("y")));
}

TEST_F(Quantized, MissingInputsAreNamed) {
  GraphWriter graph;
  graph.input("x", {1}, kU8).node("QLinearConv", {"x", "x"}, {"y"}).output("y", {1}, kU8);
  EXPECT_TRUE(throws([&] { load(graph); }, "QLinearConv node 'y': expected at least 8 inputs"));
}

}  // namespace
}  // namespace nestrnn::test
