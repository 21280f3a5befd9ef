// Graphs of halves and small integers.
#include <bit>

#include "nestrnn/serve/diagnostics.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

using Ints = std::vector<int64_t>;

Tensor as(DType dtype, std::initializer_list<float> values) { return cast(floats(values), dtype); }

// Values that both halves hold exactly.
Tensor eighths(const Shape& shape) {
  return cast(mod(counting(shape, DType::int32) * 5, 13) - 6, DType::float32) / 8;
}

// x [time, 1, 2] to y [time, 1, 1, 3].
GraphWriter lstm_of(DType dtype) {
  GraphWriter graph;
  graph.input("x", {kUnknown, 1, 2}, dtype).output("y", {kUnknown, 1, 1, 3}, dtype);
  graph.constant("w", cast(eighths({1, 12, 2}), dtype));
  graph.constant("r", cast(eighths({1, 12, 3}), dtype));
  return graph.node("LSTM", {"x", "w", "r"}, {"y"}, {{"hidden_size", 3}});
}

// The running sum of x, as the state h.
GraphWriter sum_of(DType dtype) {
  GraphWriter graph;
  graph.input("x", {1}, dtype).input("h", {1}, dtype).node("Add", {"x", "h"}, {"h_out"});
  graph.node("Identity", {"h_out"}, {"y"});
  return graph.output("y", {1}, dtype).output("h_out", {1}, dtype);
}

class OnnxDTypes : public GraphTest {
 protected:
  Tensor y_of(const GraphWriter& graph, const Tensor& x) const {
    return load(graph).run({{"x", x}}).at("y");
  }
};

TEST_F(OnnxDTypes, HalvesAreComputedInFloat32AndRoundedAtThePorts) {
  const Tensor x = eighths({6, 1, 2});
  const Tensor exact = y_of(lstm_of(DType::float32), x);
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Graph graph = load(lstm_of(dtype));
    for (int call = 0; call < 3; ++call)  // eagerly, and then by a plan
      EXPECT_TRUE(same(graph.run({{"x", cast(x, dtype)}}).at("y"), cast(exact, dtype)));
  }
}

// A strided tensor is cast by Eigen, one element at a time.
TEST_F(OnnxDTypes, RunsOfHalvesAreCastAsSingleOnesAre) {
  std::vector<float> values;
  for (uint32_t high = 0; high < 1U << 20; high += 1 + high % 7) {
    for (const uint32_t low : {0U, 1U, 0xfffU})
      values.push_back(std::bit_cast<float>(high << 12 | low));
  }
  const Tensor x = Tensor::of<float>(values, {std::ssize(values)});
  const auto strided = [](const Tensor& run) { return slice(stack({run, run}, 1), 1, 0, 1); };
  const auto bytes = [](const Tensor& y) {
    return to_safetensors({.arrays = {{"y", reshape(y, {-1})}}});
  };
  for (const DType dtype : {DType::float16, DType::bfloat16}) {
    const Tensor halves = cast(strided(x), dtype);
    const Tensor floats = cast(strided(reshape(halves, {-1})), DType::float32);
    for_each_instruction_set([&] {
      EXPECT_TRUE(bytes(cast(x, dtype)) == bytes(halves));
      EXPECT_TRUE(bytes(cast(halves, DType::float32)) == bytes(floats));
    });
  }
}

TEST_F(OnnxDTypes, TheHiddenStateOfHalvesIsCarriedUnrounded) {
  const Tensor x = cast(eighths({6, 1, 2}), DType::float16);
  const GraphWriter graph = lstm_of(DType::float16);
  Session session(Model::load(put("carried.onnx", graph.model()), {.carry_state = true}));
  const Tensor y = session.run(dict({{"x", reshape(x, {3, 1, 2, 1, 2})}})).outputs["y"].leaf();
  EXPECT_TRUE(same(reshape(y, {6, 1, 1, 3}), y_of(graph, x)));
}

TEST_F(OnnxDTypes, ACastToAHalfRoundsAndArithmeticDoesNot) {
  GraphWriter graph;
  graph.input("x", {2}).constant("one", as(DType::float16, {1})).output("y", {2});
  graph.node("CastLike", {"x", "one"}, {"h"}).node("Add", {"h", "one"}, {"sum"});
  graph.node("Cast", {"sum"}, {"y"}, {{"to", 1}});
  EXPECT_TRUE(same(y_of(graph, floats({2049, 1e5F})), floats({2049, kInfinity})));
}

TEST_F(OnnxDTypes, ALoopCarriesAndReadsNarrowValues) {
  for (const auto& [dtype, last] : {std::pair{DType::uint8, 45.0F}, {DType::float16, 301.0F}}) {
    GraphWriter body;
    body.input("i", {}, DType::int64).input("go", {}, DType::boolean).input("v", {1}, dtype);
    body.node("Add", {"v", "x"}, {"next"}).output("go", {}, DType::boolean);
    body.output("next", {1}, dtype).output("x", {1}, dtype);
    GraphWriter graph;
    graph.input("x", {1}, dtype).output("y", {1}, dtype).output("all", {3, 1}, dtype);
    graph.constant("trips", full({}, 3, DType::int64)).constant("first", as(dtype, {1}));
    graph.node("Loop", {"trips", "", "first"}, {"y", "all"}, {{"body", &body}});
    EXPECT_TRUE(same(as_nest(load(graph).run({{"x", as(dtype, {100})}})),
                     dict({{"y", as(dtype, {last})}, {"all", full({3, 1}, 100, dtype)}})));
  }
}

TEST_F(OnnxDTypes, ArithmeticOnSmallIntegersWrapsAtEachNode) {
  GraphWriter graph;
  graph.input("x", {3}, DType::int8).constant("three", as(DType::int8, {3})).output("y", {3});
  graph.node("Mul", {"x", "x"}, {"square"}).node("Div", {"square", "three"}, {"third"});
  graph.node("Cast", {"third"}, {"y"}, {{"to", 1}});
  EXPECT_TRUE(same(y_of(graph, as(DType::int8, {5, 12, -128})), floats({8, -37, 0})));
}

TEST_F(OnnxDTypes, ACastKeepsTheLowBits) {
  const auto through = [&](int64_t type) {
    GraphWriter graph;
    graph.input("x", {3}, DType::int64).output("y", {3}, DType::int64);
    graph.node("Cast", {"x"}, {"small"}, {{"to", type}})
        .node("Cast", {"small"}, {"y"}, {{"to", 7}});
    return y_of(graph, Tensor::of<int64_t>({-1, 200, 65545})).to_vector<int64_t>();
  };
  EXPECT_EQ(through(2), (Ints{255, 200, 9}));              // uint8
  EXPECT_EQ(through(3), (Ints{-1, -56, 9}));               // int8
  EXPECT_EQ(through(4), (Ints{65535, 200, 9}));            // uint16
  EXPECT_EQ(through(12), (Ints{4294967295, 200, 65545}));  // uint32
  EXPECT_EQ(through(22), (Ints{-1, -8, -7}));              // int4
}

TEST_F(OnnxDTypes, AnInputMayBeAnOutputOrHaveADefault) {
  GraphWriter graph;
  graph.input("x", {1}, DType::int16).input("b", {1}, DType::int16);
  graph.constant("b", as(DType::int16, {7})).node("Sub", {"x", "b"}, {"y"});
  const Graph loaded = load(graph.output("y", {1}, DType::int16).output("x", {1}, DType::int16));
  const Tensor x = as(DType::int16, {-32768});
  EXPECT_TRUE(
      same(as_nest(loaded.run({{"x", x}})), dict({{"x", x}, {"y", as(DType::int16, {32761})}})));
  EXPECT_TRUE(same(loaded.run({{"x", x}, {"b", x}}).at("y"), as(DType::int16, {0})));
}

TEST_F(OnnxDTypes, AGraphTakesWhatTheReadersGiveIfItFits) {
  const Graph graph = load(sum_of(DType::uint8), {.state = {{"h", "h_out"}}});
  const Arrays read =
      from_safetensors(to_safetensors({.arrays = {{"x", as(DType::uint8, {200})}}})).arrays;
  EXPECT_EQ(read.at("x").dtype(), DType::int32);
  EXPECT_TRUE(same(graph.run(read).at("y"), as(DType::uint8, {200})));
  EXPECT_TRUE(throws([&] { graph.run({{"x", Tensor::of({256})}}); }, "does not fit in uint8"));
}

TEST_F(OnnxDTypes, NarrowStateIsBatchedExportedAndImported) {
  for (const DType dtype : {DType::uint8, DType::int8, DType::int16, DType::bfloat16}) {
    const Model model =
        Model::load(put("model.onnx", sum_of(dtype).model()), {.state = {{"h", "h_out"}}});
    EXPECT_EQ(detail::describe_plan(model).find("a stream at a time"), std::string::npos);
    const std::vector<uint64_t> ids{4, 5, 6};
    const Tensors input = dict({{"x", reshape(as(dtype, {1, 20, 60}), {1, 3, 1})}});
    Streams first(model);
    for (const uint64_t id : ids) first.open(id);
    first.step(ids, input);
    Streams second(model);
    second.import_state(from_safetensors(to_safetensors(first.export_state(ids))));
    EXPECT_TRUE(same(second.step(ids, input)["y"], reshape(as(dtype, {2, 40, 120}), {1, 3, 1})));
  }
}

TEST_F(OnnxDTypes, TheOthersAreRefusedByName) {
  GraphWriter graph;
  graph.input("x", {1}).declared("w", 13, {1}).node("Cast", {"x"}, {"small"}, {{"to", 17}});
  graph.node("Cast", {"small"}, {"y"}, {{"to", 1}}).output("y", {1});
  EXPECT_TRUE(throws([&] { load(graph); }, "the dtype float8e4m3fn, the dtype uint64",
                     ErrorCode::unsupported));
}

TEST_F(OnnxDTypes, SmallIntegersAreFilledPrintedConvertedAndSaved) {
  EXPECT_EQ(to_string(full({2}, -100, DType::int8)), "int8[2] [-100, -100]");
  EXPECT_EQ(to_string(full({}, 255, DType::uint8)), "uint8[] 255");
  EXPECT_TRUE(throws([] { full({}, 256, DType::uint8); }, "does not fit in uint8"));
  EXPECT_TRUE(throws([] { full({}, 1.5, DType::int16); }, "does not fit in int16"));
  const TensorSpec spec({1}, DType::int8);
  EXPECT_TRUE(same(convert_to_signature(spec, as(DType::uint8, {127})), as(DType::int8, {127})));
  EXPECT_TRUE(throws([&] { convert_to_signature(spec, as(DType::uint8, {200})); }, "int8 can hold",
                     ErrorCode::type_mismatch));
  const Tensors nest = dict({{"a", as(DType::uint8, {200})}, {"b", as(DType::int16, {-300})}});
  const auto file = put("nest.safetensors", "");
  save_nest(file, nest);
  EXPECT_TRUE(same(load_nest(file), nest));
}

}  // namespace
}  // namespace nestrnn::test
