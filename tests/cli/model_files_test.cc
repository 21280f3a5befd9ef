#include "cli/program.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

TEST_F(Program, ChecksThatAModelLoads) {
  const auto graph = [](const std::string& op) {
    return GraphWriter().input("x", {2}).node(op, {"x"}, {"y"}).output("y", {2}).model();
  };
  put("good.onnx", graph("Neg") + "\x12\x02me\x72\x0a\x0a\x04rate\x12\x02\x1b[");
  put("unknown.onnx", graph("Unheard"));
  put("wrong.onnx", graph("Add"));
  EXPECT_EQ(run("inspect model.safetensors --check"), 0);
  EXPECT_EQ(run("inspect good.onnx --check"), 0);
  EXPECT_TRUE(says("out", "producer: me\nmetadata: rate = \\x1b[\n"));
  for (const std::string arguments :
       {"unknown.onnx", "wrong.onnx", "good.onnx --state a=b", "input.npz"}) {
    EXPECT_EQ(run("inspect " + arguments), 0);
    EXPECT_EQ(run("inspect --check " + arguments), 1);
    EXPECT_TRUE(says("err", arguments.substr(0, arguments.find(' '))));
  }
}

TEST_F(Program, RunsAModelWithAnEmbeddingAndAHead) {
  Arrays arrays = state_dict(4, 3, 5, 1, "rnn.");
  arrays.merge(Arrays{{"embed.weight", Weights()({9, 3})}, {"fc.weight", Weights()({7, 5})}});
  const Model model =
      Model::load(put_arrays("whole.npz", arrays), {.embedding = "embed", .head = "fc"});
  const Tensor ids = reshape(arange(8), {4, 2});
  const Tensor want = Session(model).run(ids).outputs.leaf();
  put_arrays("ids.npz", {{"input", cast(transpose(ids), DType::int32)},
                         {"target", zeros({2, 4}, DType::int64)}});
  const std::string flags = " --batch-major --embedding embed --head fc";
  for (const std::string command : {"run", "stream"}) {
    ASSERT_EQ(run(command + " whole.npz ids.npz -o y.npz" += flags), 0) << bytes_of("err");
    EXPECT_TRUE(same(arrays_in("y.npz")["output"], transpose(want, {1, 0, 2})));
  }
  EXPECT_EQ(run("tune whole.npz ids.npz --epochs 1 -o state.safetensors" + flags), 0)
      << bytes_of("err");
  EXPECT_EQ(run("run whole.npz input.npz" + flags), 1);
  EXPECT_TRUE(says("err", "expected integer ids"));
}

}  // namespace
}  // namespace nestrnn::test
