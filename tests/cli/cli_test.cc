#include <cstdlib>
#include <regex>

#include <sys/wait.h>

#include "support/cells.h"
#include "support/files.h"

namespace nestrnn::test {
namespace {

class Program : public FileTest {
 protected:
  Program() {
    put_arrays("model.safetensors", state_dict(4, 3, 5, 2));
    put_arrays("input.npz", {{"input", x_}});
  }

  // Runs the program in the test's folder, and returns its exit code.
  int run(const std::string& arguments, const std::string& setup = "") const {
    const std::string command = "cd '" + path("").string() + "'; " + setup +
                                "'" NESTRNN_PROGRAM "' " + arguments + " >out 2>err";
    const int status = std::system(command.c_str());
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  Verdict says(const std::string& stream, const std::string& text) const {
    return Verdict(bytes_of(stream).find(text) != std::string::npos) << bytes_of(stream);
  }

  Arrays arrays_in(const std::string& name) const { return read_arrays(path(name)).arrays; }

  Tensor x_ = Weights()({6, 2, 3});
};

// The expected values come from PyTorch and Keras.
TEST_F(Program, GivesTheFrameworksNumbers) {
  for (const auto& [name, flags] : std::map<std::string, std::string>{
           {"lstm-projection-bidirectional", ""},
           {"gru-3-layers-zero-length", ""},
           {"lstm-one-step", ""},
           {"rnn-relu-bidirectional", "--activation relu"},
           {"keras-gru-reset-after", "--weights keras --batch-major"},
           {"keras2-gru-hard-sigmoid",
            "--weights keras --batch-major --gate-activation hard_sigmoid"},
           {"keras3-lstm-hard-sigmoid",
            "--weights keras --batch-major --gate-activation hard_sigmoid_keras3"}}) {
    const std::filesystem::path folder = data_file(name);
    ASSERT_EQ(run("run '" + folder.string() + "'/model.* '" + folder.string() +
                  "/input.npz' -o y.npz " + flags),
              0)
        << name;
    EXPECT_TRUE(near(as_nest(arrays_in("y.npz")),
                     as_nest(read_arrays(folder / "expected.npz").arrays), 3e-6))
        << name;
  }
}

TEST_F(Program, ContinuesFromItsOwnOutput) {
  ASSERT_EQ(run("run model.safetensors input.npz -o whole.npz"), 0);
  write_arrays(path("first.npy"), {FileFormat::npy, {{"x", slice(x_, 0, 0, 2)}}});
  ASSERT_EQ(run("run model.safetensors first.npy -o first.safetensors"), 0);
  Arrays next = arrays_in("first.safetensors");
  next["input"] = slice(x_, 0, 2, 6);
  put_arrays("next.npz", next);
  ASSERT_EQ(run("run model.safetensors next.npz -o second.npz --threads 2"), 0);

  Arrays want = arrays_in("whole.npz");
  want["output"] = slice(want["output"], 0, 2, 6);
  EXPECT_TRUE(same(as_nest(arrays_in("second.npz")), as_nest(want)));
}

TEST_F(Program, RefusesBadInputInOneLineAndKeepsTheOldOutput) {
  put("y.npz", "earlier");
  const auto refusal = [&](const Arrays& input) {
    put_arrays("bad.npz", input);
    EXPECT_EQ(run("run model.safetensors bad.npz -o y.npz"), 1);
    return bytes_of("err");
  };
  EXPECT_EQ(
      refusal({{"input", zeros({6, 2, 4})}}),
      "nestrnn: bad.npz: input: expected floats [steps, batch, 3 features], got float32[6,2,4]\n");
  EXPECT_EQ(refusal({{"input", x_}, {"state/1/c", zeros({3, 5})}}),
            "nestrnn: bad.npz: state/1/c: expected float32[2,5] for an input of 2 rows, got "
            "float32[3,5]\n");
  EXPECT_EQ(refusal({{"input", x_}, {"lengths", Tensor::of({1, 7})}}),
            "nestrnn: bad.npz: lengths[1]: expected 0 to 6 (the steps), got 7\n");
  EXPECT_EQ(refusal({{"x\n", x_}}),
            "nestrnn: bad.npz: expected an array named input, got x\\x0a\n");
  EXPECT_TRUE(refusal({{"input", x_}, {"length", arange(2)}})
                  .starts_with("nestrnn: bad.npz: the model has no use for length;"));
  EXPECT_EQ(bytes_of("y.npz"), "earlier");

  EXPECT_EQ(run("run model.safetensors input.npz -o ./model.safetensors"), 1);
  EXPECT_TRUE(says("err", "would replace"));
}

TEST_F(Program, LeavesNothingBehindWhenAWriteFails) {
  EXPECT_EQ(run("run model.safetensors input.npz -o y.npz", "ulimit -f 1; "), 1);
  EXPECT_TRUE(says("err", "y.npz: can't write it"));
  EXPECT_EQ(file_count(), 4);  // the model, the input, and the two streams
}

TEST_F(Program, ExitsWith2ForBadUsage) {
  for (const char* arguments :
       {"", "frobnicate", "run model.safetensors", "run model.safetensors input.npz --threads 0",
        "run model.safetensors input.npz --activation swish",
        "bench model.safetensors input.npz --seconds nan"}) {
    EXPECT_EQ(run(arguments), 2) << arguments;
    EXPECT_NE(bytes_of("err"), "");
  }
}

TEST_F(Program, DescribesItselfAndItsFiles) {
  for (const auto& [arguments, text] : std::vector<std::pair<std::string, std::string>>{
           {"--version", "nestrnn " + std::string(version())},
           {"--help", "nestrnn run lstm.safetensors"},
           {"run --help", "--batch-major"},
           {"run model.safetensors input.npz", "output     float32[6,2,5]"},
           {"inspect model.safetensors", "c: float32[?,5]  state/1/c"},
           {"inspect input.npz", "instruction set: " + instruction_set()},
           {"demo", "count: int32[3] [5, 2, 4]"}}) {
    EXPECT_EQ(run(arguments), 0) << arguments;
    EXPECT_TRUE(says("out", text));
    EXPECT_EQ(bytes_of("err"), "");
  }
  EXPECT_EQ(run("run model.safetensors input.npz --verbose"), 0);
  EXPECT_TRUE(says("err", "LSTM, 2 layers"));
}

TEST_F(Program, SaysWhyItCantUseAGpu) {
  EXPECT_EQ(run("run model.safetensors input.npz --device cuda:999 -o y.npz"), 1);
  EXPECT_TRUE(bytes_of("err").starts_with("nestrnn: cuda"));
  EXPECT_TRUE(says("err", "GPU"));
  EXPECT_EQ(run("run model.safetensors input.npz --device cuda:x"), 2);
}

TEST_F(Program, BenchPrintsJson) {
  ASSERT_EQ(run("bench model.safetensors input.npz --seconds 0.01 --json"), 0);
  EXPECT_TRUE(std::regex_match(bytes_of("out"),
                               std::regex(R"(\{"median_us": [0-9.]+, "p99_us": [0-9.]+, .*\}\n)")));
}

}  // namespace
}  // namespace nestrnn::test
