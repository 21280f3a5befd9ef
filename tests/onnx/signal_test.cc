// DFT, STFT, the windows and MelWeightMatrix.
#include <numeric>

#include "support/graphs.h"

namespace nestrnn::test {
namespace {

using Attributes = std::map<std::string, GraphWriter::Attribute>;

Tensor integer(int64_t value) { return full({}, value, DType::int64); }

class Signal : public GraphTest {
 protected:
  // One node, whose first input is fed. An input that is None is left out.
  static GraphWriter graph_of(const std::string& op, const std::vector<Tensor>& inputs,
                              const Attributes& attributes, int rank) {
    GraphWriter graph;
    GraphWriter::Names names{"x"};
    graph.input("x", inputs[0].shape(), inputs[0].dtype());
    for (size_t i = 1; i < inputs.size(); ++i) {
      names.push_back(inputs[i].defined() ? "c" + std::to_string(i) : "");
      if (inputs[i].defined()) graph.constant(names.back(), inputs[i]);
    }
    Shape open;
    while (open.rank() < rank) open.push_back(kUnknown);
    const DType dtype = is_floating(inputs[0].dtype()) ? inputs[0].dtype() : DType::float32;
    return graph.node(op, names, {"y"}, attributes).output("y", open, dtype);
  }

  Tensor run(const std::string& op, const std::vector<Tensor>& inputs, int rank,
             const Attributes& attributes = {}, int64_t opset = 20) const {
    const Graph graph =
        Graph::load(put("model.onnx", graph_of(op, inputs, attributes, rank).model(opset)));
    return graph.run({{"x", inputs[0]}}).at("y");
  }
};

TEST_F(Signal, DftTakesItsAxisAndLengthAsEachOpsetHasThem) {
  const Tensor x = floats({1, 2, 3, 4}, {1, 2, 2, 1});
  const Tensor down = floats({4, 0, 6, 0, -2, 0, -2, 0}, {1, 2, 2, 2});
  const Tensor across = floats({3, 0, -1, 0, 7, 0, -1, 0}, {1, 2, 2, 2});
  EXPECT_TRUE(near(run("DFT", {x}, 4, {}, 17), down));
  EXPECT_TRUE(near(run("DFT", {x}, 4, {{"axis", -2}}, 17), across));
  EXPECT_TRUE(near(run("DFT", {x}, 4), across));
  EXPECT_TRUE(near(run("DFT", {x, {}, integer(1)}, 4), down));
  EXPECT_TRUE(near(run("DFT", {floats({1, 2}, {2, 1}), integer(4)}, 2, {{"onesided", 1}}),
                   floats({3, 0, 1, -2, -1, 0}, {3, 2})));
}

TEST_F(Signal, DftOfOneSideIsUndoneByItsInverse) {
  const Attributes inverse{{"onesided", 1}, {"inverse", 1}};
  const Tensor even = Random(1).normal({2, 12, 1});
  EXPECT_TRUE(near(run("DFT", {run("DFT", {even}, 3, {{"onesided", 1}})}, 3, inverse), even));
  const Tensor odd = cast(Random(2).normal({2, 13, 1}), DType::float64);
  EXPECT_TRUE(near(run("DFT", {run("DFT", {odd}, 3, {{"onesided", 1}}), integer(13)}, 3, inverse),
                   odd, 1e-14));
}

TEST_F(Signal, StftIsTheDftOfEachWindowedFrame) {
  const Tensor window = Random(1).normal({6});
  for (const int64_t parts : {1, 2}) {
    const Tensor x = Random(2).normal({2, 23, parts});
    for (const int64_t step : {1, 3, 4, 6, 8, 1000}) {
      std::vector<Tensor> frames;
      for (int64_t at = 0; at + 6 <= 23; at += step) frames.push_back(slice(x, 1, at, at + 6));
      const Tensor plain = stack(frames, 1);
      EXPECT_TRUE(same(run("STFT", {x, integer(step), window}, 4, {{"onesided", 0}}),
                       run("DFT", {plain * expand_dims(window, 1)}, 4)));
      EXPECT_TRUE(
          same(run("STFT", {parts == 1 ? squeeze(x, 2) : x, integer(step), {}, integer(6)}, 4),
               run("DFT", {plain}, 4, {{"onesided", 1}})));
    }
  }
}

TEST_F(Signal, StftRefusesFramesThatDoNotFit) {
  const Tensor x = zeros({1, 8, 1});
  EXPECT_TRUE(throws([&] { run("STFT", {x, integer(0), zeros({4})}, 4); }, "positive"));
  EXPECT_TRUE(
      throws([&] { run("STFT", {x, integer(2), zeros({9})}, 4); }, "longer than the signal"));
  EXPECT_TRUE(throws([&] { run("STFT", {x, integer(2), zeros({4}), integer(5)}, 4); },
                     "frame_length is 5"));
}

TEST_F(Signal, EachStreamOfAnyTileHasTheBitsOfTheEagerOp) {
  for (const int64_t length : {14, 16}) {
    const GraphWriter graph =
        graph_of("STFT", {zeros({1, 30, 1}), integer(4), Random(1).normal({length})}, {}, 4);
    const auto path = put("model.onnx", graph.model());
    const Graph alone = Graph::load(path);
    const Model model = Model::load(path);
    for (const int64_t count : {1, 2, 4, 8, 21}) {
      Streams streams(model);
      std::vector<StreamId> ids(count);
      std::iota(ids.begin(), ids.end(), 0);
      for (const StreamId id : ids) streams.open(id);
      const Tensor x = Random(2).normal({count, 1, 30, 1});
      const Tensors eager =
          vectorized_map([&](const Tensor& one) { return alone.run({{"x", one}}).at("y"); }, x);
      const Tensors tiled = streams.step(ids, dict({{"x", expand_dims(x, 0)}}));
      EXPECT_TRUE(same(squeeze(tiled.leaves()[0], 0), eager.leaves()[0])) << count;
    }
  }
}

TEST_F(Signal, WindowsArePeriodicUnlessTheyAreSymmetric) {
  EXPECT_TRUE(near(run("HannWindow", {integer(4)}, 1), floats({0, 0.5, 1, 0.5})));
  EXPECT_TRUE(
      near(run("HannWindow", {integer(4)}, 1, {{"periodic", 0}}), floats({0, .75, .75, 0})));
  EXPECT_TRUE(near(run("HannWindow", {integer(1)}, 1, {{"periodic", 0}}), floats({1})));
  EXPECT_TRUE(near(run("BlackmanWindow", {integer(4)}, 1), floats({0, 0.34F, 1, 0.34F})));
  EXPECT_TRUE(near(run("HammingWindow", {integer(2)}, 1), floats({4.0F / 46, 1})));
  EXPECT_TRUE(throws([&] { run("HannWindow", {integer(-1)}, 1); }, "not negative"));
}

TEST_F(Signal, MelBandsAreTrianglesBetweenWholeBins) {
  const auto mel = [&](double high) {
    return run("MelWeightMatrix",
               {integer(2), integer(16), integer(8000), full({}, 0), full({}, high)}, 2);
  };
  // The corners are at 0, 427, 1114 and 2220 Hz, which are in bins 0, 0, 2 and 4.
  EXPECT_TRUE(
      near(mel(4000), floats({1, 0, .5, .5, 0, 1, 0, .5, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}, {9, 2})));
  EXPECT_TRUE(throws([&] { mel(1e30); }, "past half the sample rate"));
  EXPECT_TRUE(throws([&] { mel(kNaN); }, "expected edges"));
}

}  // namespace
}  // namespace nestrnn::test
