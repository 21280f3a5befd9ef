// bench --streams and --profile, and inspect --plan.
#include <algorithm>
#include <numeric>

#include <nlohmann/json.hpp>

#include "cli/program.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

using Json = nlohmann::json;

class Bench : public Program {
 protected:
  Bench() {
    put("sum.onnx", running_sum("sum_out"));
    put_arrays("x.npz", {{"x", floats({1, 2}, {1, 2})}});
    put_arrays("one.npz", {{"input", slice(x_, 1, 0, 1)}});
  }

  static std::string running_sum(const std::string& output) {
    GraphWriter graph;
    graph.input("x", {-1, 2}).input("sum", {-1, 2}).constant("w", counting({2, 2}));
    graph.node("MatMul", {"x", "w"}, {"mixed"}).node("Add", {"sum", "x"}, {output});
    return graph.output("mixed", {-1, 2}).output(output, {-1, 2}).model();
  }

  int bench(const std::string& arguments) const {
    return run("bench " + arguments + " --seconds 0.01");
  }

  // Throws, and so fails the test, unless the program printed JSON.
  Json measure(const std::string& arguments) const {
    EXPECT_EQ(bench(arguments + " --json"), 0) << bytes_of("err");
    return Json::parse(bytes_of("out"));
  }

  Verdict refuses(const std::string& arguments, const std::string& text, int code = 1) const {
    const int got = bench(arguments);
    return got == code ? says("err", text) : Verdict(false) << "exit code " << got;
  }

  std::string sum_ = "sum.onnx x.npz --state sum=sum_out";
};

TEST_F(Bench, TimesLiveStreamsOfAGraph) {
  ASSERT_EQ(bench(sum_ + " --streams 7"), 0) << bytes_of("err");
  EXPECT_TRUE(says("out", "frames a second, in batches of 7 of 1024 open streams\na batch: p50 "));
  EXPECT_EQ(bytes_of("err"), "");

  const Json got = measure(sum_ + " --streams 700 --threads 2");  // whose batches wrap around
  EXPECT_EQ(got.at("streams"), 700);
  EXPECT_EQ(got.at("frames_per_batch"), 700);
  EXPECT_EQ(got.at("threads"), 2);
  EXPECT_EQ(got.at("kernels"), instruction_set());
  EXPECT_GE(got.at("calls"), 5);
  EXPECT_GE(got.at("p99_us"), got.at("median_us"));
  // Half of the batches took at least the median.
  const double at_the_median = 700e6 / got.at("median_us").get<double>();
  EXPECT_GT(got.at("frames_per_second"), 0);
  EXPECT_LT(got.at("frames_per_second"), 2.01 * at_the_median);
}

TEST_F(Bench, CountsEachStepOfWeightsAsAFrame) {
  EXPECT_EQ(measure("model.safetensors one.npz --streams 3").at("frames_per_batch"), 18);
  put_arrays("wide.npz", {{"input", zeros({1, 4, 3})}, {"state/0/h", zeros({1, 5})}});
  EXPECT_EQ(measure("model.safetensors wide.npz --streams 3 --batch-major").at("frames_per_batch"),
            12);
}

TEST_F(Bench, GivesTheErrorOfASmallerPrecision) {
  EXPECT_FALSE(measure("model.safetensors one.npz").contains("relative_error"));
  const double half = measure("model.safetensors one.npz --precision f16").at("relative_error");
  const double byte = measure("model.safetensors one.npz --precision int8").at("relative_error");
  EXPECT_TRUE(0 < half && 3 * half < byte && byte < 0.05) << half << ' ' << byte;
  EXPECT_EQ(bench(sum_ + " --precision int8 --streams 2"), 0);
  EXPECT_TRUE(says("out", "error against float32"));
}

TEST_F(Bench, CarriesHiddenStateAndWarnsOfNone) {
  put_arrays("chunk.npz", {{"x", zeros({1, 2, 4})}});
  const std::string files =
      "'" + onnx_case("script-gru-stacked-batch-first").string() + "' chunk.npz --streams 2";
  EXPECT_EQ(measure(files + " --carry-state").at("frames_per_batch"), 2);
  EXPECT_EQ(bytes_of("err"), "");
  EXPECT_EQ(bench(files), 0);
  EXPECT_TRUE(says("err", "warning: GRU node '/GRU' starts afresh"));
}

TEST_F(Bench, OpensMoreStreamsForALargeBatchAndFewerForAHugeState) {
  EXPECT_EQ(measure(sum_ + " --streams 1500").at("open_streams"), 1500);
  const Shape megabyte{1 << 17, 2};
  GraphWriter graph;
  graph.input("x", {1, 2}).input("s", megabyte).node("Add", {"s", "x"}, {"t"});
  put("huge.onnx",
      graph.node("Neg", {"x"}, {"y"}).output("y", {1, 2}).output("t", megabyte).model());
  EXPECT_EQ(measure("huge.onnx x.npz --state s=t --streams 2").at("open_streams"), 256);
}

TEST_F(Bench, StartsStreamsFromTheGivenState) {
  GraphWriter graph;
  graph.input("x", {1, 2}).input("at", {1}, DType::int64);
  graph.node("Gather", {"x", "at"}, {"y"}, {{"axis", 1}}).node("Identity", {"at"}, {"next"});
  put("pick.onnx", graph.output("y", {1, 1}).output("next", {1}, DType::int64).model());
  for (const int64_t at : {1, 2}) {
    put_arrays("at.npz", {{"x", zeros({1, 2})}, {"at", Tensor::of<int64_t>({at})}});
    EXPECT_EQ(bench("pick.onnx at.npz --state at=next --streams 2"), at == 1 ? 0 : 1);
  }
  EXPECT_TRUE(says("err", "at.npz: "));
}

TEST_F(Bench, HoldsStreamsToTheTimeLimit) {
  GraphWriter body;
  body.input("i", {}, DType::int64).input("on", {}, DType::boolean).input("v", {1, 2});
  body.node("Neg", {"v"}, {"w"}).output("on", {}, DType::boolean).output("w", {1, 2});
  GraphWriter graph;
  graph.input("x", {1, 2}).node("Loop", {"", "", "x"}, {"y"}, {{"body", &body}});
  put("loop.onnx", graph.output("y", {1, 2}).model());
  EXPECT_TRUE(
      refuses("loop.onnx x.npz --streams 2 --max-iterations 9000000000000 --time-limit-ms 5",
              "(time_limit)"));
}

TEST_F(Bench, RefusesBadCountsAndTheInputOfSeveralStreams) {
  for (const char* count : {"0", "-1", "1.5", "65537", "many", "nan", "''"})
    EXPECT_TRUE(refuses(sum_ + " --streams " + count, "from 1 to 65536", 2)) << count;

  EXPECT_TRUE(refuses("model.safetensors input.npz --streams 2", "input.npz: input: --streams"));
  put_arrays("none.npz", {{"input", zeros({0, 1, 3})}});
  EXPECT_TRUE(refuses("model.safetensors none.npz --streams 2", "at least one step"));
  put_arrays("padded.npz", {{"input", zeros({2, 1, 3})}, {"lengths", Tensor::of({1})}});
  EXPECT_TRUE(refuses("model.safetensors padded.npz --streams 2", "no use for lengths"));
  put_arrays("x.npz", {{"x", zeros({3, 2})}, {"sum", zeros({3, 2})}});
  EXPECT_TRUE(
      refuses(sum_ + " --streams 2", "x.npz: sum: expected float32[1,2], the state of one"));
}

TEST_F(Bench, SaysThatPlansAreForGraphs) {
  EXPECT_TRUE(refuses("model.safetensors one.npz --profile", "--profile is for ONNX graphs"));
  EXPECT_EQ(run("inspect model.safetensors --plan"), 1);
  EXPECT_TRUE(says("err", "--plan is for ONNX graphs"));
  EXPECT_EQ(run("inspect missing --plan"), 1);
  EXPECT_TRUE(says("err", "No such file"));
}

TEST_F(Bench, ProfilesKernelsWithTheSlowestFirst) {
  for (const char* streams : {"", " --streams 8"}) {
    ASSERT_EQ(bench(sum_ + streams + " --profile"), 0) << bytes_of("err");
    EXPECT_TRUE(says("out", "share  µs a frame"));
    EXPECT_TRUE(says("out", "Add node 'sum_out'"));

    std::vector<double> shares;
    const Json got = measure(sum_ + streams + " --profile");
    for (const Json& kernel : got.at("profile")) shares.push_back(kernel.at("share"));
    EXPECT_TRUE(std::ranges::is_sorted(shares, std::greater()));
    EXPECT_NEAR(std::accumulate(shares.begin(), shares.end(), 0.0), 1, 0.01);
  }
}

TEST_F(Bench, SaysWhenNoPlanRan) {
  // The shape of y depends on the data.
  GraphWriter graph;
  graph.input("real", {1}).node("Cast", {"real"}, {"shape"}, {{"to", 7}});
  put("open.onnx", graph.node("ConstantOfShape", {"shape"}, {"y"}).output("y", {-1}).model());
  put_arrays("size.npz", {{"real", floats({3})}});
  ASSERT_EQ(bench("open.onnx size.npz --profile"), 0) << bytes_of("err");
  EXPECT_TRUE(says("out", "no plan ran"));
  EXPECT_EQ(measure("open.onnx size.npz --profile").at("profile"), Json::array());
}

TEST_F(Bench, PrintsThePlan) {
  ASSERT_EQ(run("inspect sum.onnx --state sum=sum_out --plan"), 0) << bytes_of("err");
  EXPECT_TRUE(says("out", "kernels"));
  EXPECT_TRUE(says("out", "Add node 'sum_out'"));
}

TEST_F(Bench, PrintsThePlanForTheShapesOfAnInputFile) {
  GraphWriter graph;
  graph.input("x", {-1, -1}).input("a", {1}).constant("w", counting({3, 2}));
  graph.node("MatMul", {"x", "w"}, {"y"}).node("Add", {"y", "a"}, {"z"}).output("z", {-1, 2});
  put("open.onnx", graph.model());
  ASSERT_EQ(run("inspect open.onnx --plan"), 0) << bytes_of("err");
  EXPECT_TRUE(says("out", "no plan"));
  EXPECT_TRUE(says("out", "give an INPUT file"));

  put_arrays("wide.npz", {{"x", zeros({1, 3})}, {"a", zeros({1})}});
  ASSERT_EQ(run("inspect open.onnx wide.npz --plan"), 0) << bytes_of("err");
  EXPECT_TRUE(says("out", "linear float32"));
  EXPECT_FALSE(says("out", "give an INPUT file"));

  EXPECT_EQ(run("inspect open.onnx x.npz --plan"), 1);
  EXPECT_TRUE(says("err", "the input a is missing"));
  EXPECT_NE(run("inspect open.onnx wide.npz"), 0);
  EXPECT_TRUE(says("err", "--plan"));
}

TEST_F(Bench, EscapesTheNamesOfNodes) {
  put("odd.onnx", running_sum("\x1b[2J\""));
  put_arrays("x.npz", {{"x", zeros({1, 2})}, {"sum", zeros({1, 2})}});
  const std::string label = R"(Add node '\x1b[2J"')";
  ASSERT_EQ(run("inspect odd.onnx --plan"), 0) << bytes_of("err");
  EXPECT_TRUE(says("out", label));
  ASSERT_EQ(bench("odd.onnx x.npz --profile"), 0) << bytes_of("err");
  EXPECT_TRUE(says("out", label));
  EXPECT_NE(measure("odd.onnx x.npz --profile").dump().find(Json(label).dump()), std::string::npos);
}

}  // namespace
}  // namespace nestrnn::test
