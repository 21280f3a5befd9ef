#include "cli/program.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

class ProgramWithLimits : public Program {
 protected:
  Verdict refuses(const std::string& arguments, const std::string& text) const {
#ifdef NESTRNN_SANITIZED
    const int code = run(arguments);  // a sanitizer reserves terabytes of addresses
#else
    const int code = run(arguments, "ulimit -v 1000000; ");
#endif
    return code == 1 ? says("err", text) : Verdict(false) << "exit code " << code;
  }

  std::string bomb_ = data_file("bomb.npz");  // 50 KB that inflate to 50 MB
};

TEST_F(ProgramWithLimits, HoldsEachFileThatItReadsToThem) {
  for (const std::string& command :
       {"run " + bomb_ + " input.npz", "run model.safetensors " + bomb_,
        "tune model.safetensors -o state " + bomb_,
        "run model.safetensors input.npz --initial-state " + bomb_})
    EXPECT_TRUE(refuses(command + " --max-bytes 100000", "(max_bytes)")) << command;
}

TEST_F(ProgramWithLimits, RefusesAHugeShapeInAGigabyteOfAddresses) {
  const std::string header =
      R"({"input":{"dtype":"F32","shape":[1000000,1000,3],"data_offsets":[0,12000000000]}})";
  put("huge.safetensors", static_cast<char>(header.size()) + std::string(7, '\0') + header);
  EXPECT_TRUE(refuses("run model.safetensors huge.safetensors", "12000000000"));
  GraphWriter graph;
  graph.constant("size", Tensor::of<int64_t>({1 << 20, 1 << 20}))
      .node("ConstantOfShape", {"size"}, {"y"});
  put("huge.onnx", graph.output("y", {-1, -1}).model());
  EXPECT_TRUE(refuses("run huge.onnx input.npz", "(max_bytes)"));
}

TEST_F(ProgramWithLimits, HoldsAFileOfWeightsToTheTimeLimit) {
  put_arrays("long.npz", {{"input", zeros({500'000, 1, 3})}});
  EXPECT_TRUE(refuses("run model.safetensors long.npz --time-limit-ms 1", "(time_limit)"));
}

TEST_F(ProgramWithLimits, EndsAnEndlessLoop) {
  GraphWriter body;
  body.input("i", {}, DType::int64).input("on", {}, DType::boolean).input("v", {-1, -1, 3});
  body.node("Neg", {"v"}, {"w"}).output("on", {}, DType::boolean).output("w", {-1, -1, 3});
  GraphWriter graph;
  graph.input("input", {-1, -1, 3}).node("Loop", {"", "", "input"}, {"y"}, {{"body", &body}});
  put("loop.onnx", graph.output("y", {-1, -1, 3}).model());
  EXPECT_TRUE(refuses("run loop.onnx input.npz --max-iterations 9", "(max_iterations)"));
  EXPECT_TRUE(refuses("run loop.onnx input.npz --max-iterations 9000000000000 --time-limit-ms 5",
                      "(time_limit)"));
}

}  // namespace
}  // namespace nestrnn::test
