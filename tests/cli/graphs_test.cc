#include "support/graphs.h"

#include "cli/program.h"

namespace nestrnn::test {
namespace {

class ProgramWithGraphs : public Program {
 protected:
  // A running sum, of x times an integer.
  ProgramWithGraphs() {
    GraphWriter graph;
    graph.input("x", {-1, 1})
        .input("n", {}, DType::int32)
        .input("sum", {-1, 1})
        .output("sum_out", {-1, 1});
    graph.node("Cast", {"n"}, {"scale"}, {{"to", 1}}).node("Mul", {"x", "scale"}, {"scaled"});
    put("sum.onnx", graph.node("Add", {"sum", "scaled"}, {"sum_out"}).model());
  }
};

TEST_F(ProgramWithGraphs, StreamsFramesFromZerosOrAGivenState) {
  Arrays frames{{"x", cast(floats({1, 10, 2, 20}, {2, 2, 1}), DType::float64)}};
  const std::string command = "stream sum.onnx frames.npz --state sum=sum_out --bind n=3 -o y.npz";
  put_arrays("frames.npz", frames);
  ASSERT_EQ(run(command), 0) << bytes_of("err");
  EXPECT_TRUE(same(arrays_in("y.npz")["sum_out"], floats({3, 30, 9, 90}, {2, 2, 1})));
  frames["sum"] = floats({1, 2}, {2, 1});
  put_arrays("frames.npz", frames);
  ASSERT_EQ(run(command), 0) << bytes_of("err");
  EXPECT_TRUE(same(arrays_in("y.npz")["sum_out"], floats({4, 32, 10, 92}, {2, 2, 1})));
}

TEST_F(ProgramWithGraphs, TakesABareNpyForItsOneInput) {
  write_arrays(path("x.npy"), {FileFormat::npy, {{"x", floats({2}, {1, 1})}}});
  ASSERT_EQ(run("run sum.onnx x.npy --state sum=sum_out --bind n=3 -o y.npy"), 0)
      << bytes_of("err");
  EXPECT_TRUE(same(arrays_in("y.npy")["arr_0"], floats({6}, {1, 1})));
  EXPECT_EQ(run("bench sum.onnx x.npy --state sum=sum_out --bind n=3 --seconds 0.01"), 0);
  EXPECT_TRUE(says("out", "ONNX graph\nmedian"));
  EXPECT_EQ(run("run sum.onnx x.npy --state sum=sum_out"), 1);
  EXPECT_TRUE(says("err", "the graph takes x, n: use npz"));
}

TEST_F(ProgramWithGraphs, TakesWholeFloatsForAnIntegerInput) {
  const std::string command = "run sum.onnx in.npz --state sum=sum_out -o y.npz";
  put_arrays("in.npz", {{"x", floats({2}, {1, 1})}, {"n", full({}, 3, DType::float64)}});
  ASSERT_EQ(run(command), 0) << bytes_of("err");
  EXPECT_TRUE(same(arrays_in("y.npz")["sum_out"], floats({6}, {1, 1})));
  put_arrays("in.npz", {{"x", floats({2}, {1, 1})}, {"n", full({}, 3.5, DType::float64)}});
  EXPECT_EQ(run(command), 1);
  EXPECT_TRUE(says("err", "n: expected whole numbers for int32"));
}

TEST_F(ProgramWithGraphs, RefusesAValueThatDoesNotFit) {
  for (const auto& [x, n] : {std::pair(1e300, int64_t{1}), std::pair(1.0, int64_t{1} << 40)}) {
    put_arrays("in.npz",
               {{"x", full({1, 1}, x, DType::float64)}, {"n", full({}, n, DType::int64)}});
    EXPECT_EQ(run("run sum.onnx in.npz --state sum=sum_out -o y.npz"), 1);
    EXPECT_TRUE(says("err", n > 1 ? "in.npz: n: " : "in.npz: x: "));
  }
  EXPECT_EQ(run("run sum.onnx in.npz --state sum"), 2);
}

TEST_F(ProgramWithGraphs, StreamsHiddenStateAndWeights) {
  const std::string model = onnx_case("script-gru-stacked-batch-first");
  const Tensor x = Weights()({2, 6, 4});
  put_arrays("whole.npz", {{"x", x}});
  put_arrays("chunks.npz", {{"x", stack(split<3>(x, 1))}});
  ASSERT_EQ(run("run '" + model + "' whole.npz -o a.npz"), 0) << bytes_of("err");
  ASSERT_EQ(run("stream '" + model + "' chunks.npz --carry-state -o b.npz"), 0) << bytes_of("err");
  EXPECT_TRUE(same(concat(unstack(arrays_in("b.npz")["y"]), 1), arrays_in("a.npz")["y"]));
  EXPECT_EQ(arrays_in("b.npz").size(), 2);

  put_arrays("input.npz", {{"input", x_}, {"lengths", Tensor::of({2, 5})}});
  ASSERT_EQ(run("run model.safetensors input.npz -o a.npz"), 0);
  ASSERT_EQ(run("stream model.safetensors input.npz -o b.npz"), 0) << bytes_of("err");
  EXPECT_EQ(bytes_of("a.npz"), bytes_of("b.npz"));
}

TEST_F(ProgramWithGraphs, PrintsTheCommandThatStreams) {
  put("it's.onnx", bytes_of("sum.onnx"));
  ASSERT_EQ(run("inspect \"it's.onnx\""), 0);
  EXPECT_TRUE(says(
      "out", "nestrnn stream 'it'\\''s.onnx' frames.npz --auto-state --bind n=NUMBER -o out.npz"));
  ASSERT_EQ(run("inspect sum.onnx --state 's*=s*_out' --state-shape sum=2x1 --bind n=3"), 0);
  EXPECT_TRUE(says("out", "--state 's*=s*_out' --state-shape sum=2x1 --bind n=3 -o out.npz"));
}

TEST_F(ProgramWithGraphs, RefusesBadFlagsAndListsMissingInputs) {
  for (const std::string flag : {"--context x=a", "--time-axis x=", "--state-shape sum=1x"})
    EXPECT_EQ(run("inspect sum.onnx " + flag), 2) << flag;
  put_arrays("in.npz", {{"x", zeros({1, 1})}});
  EXPECT_EQ(run("run sum.onnx in.npz"), 1);
  EXPECT_TRUE(says("err", "the input n is missing: expected int32[]; so is sum"));
}

TEST_F(ProgramWithGraphs, InspectsWhatItCanRunAndWhatItCant) {
  ASSERT_EQ(run("inspect sum.onnx"), 0);
  EXPECT_TRUE(says("out", "likely state: --state sum=sum_out\nit loads"));
  put("odd.onnx", GraphWriter()
                      .input("\x1b[2J", {1})
                      .node("Det", {}, {})
                      .node("GRU", {}, {"h"})
                      .node("Novel", {}, {})
                      .model());
  ASSERT_EQ(run("inspect odd.onnx"), 0);
  EXPECT_TRUE(says("out",
                   "input: \\x1b[2J  float32[1]\nrecurrent: GRU node 'h'\nunsupported: "
                   "Det (classical machine learning)\nunsupported: Novel\n"));
}

}  // namespace
}  // namespace nestrnn::test
