#include <regex>

#include "cli/program.h"

namespace nestrnn::test {
namespace {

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

TEST_F(Program, StartsEachRowFromTheFinalStateOfOne) {
  const Tensor first = slice(x_, 1, 0, 1);
  put_arrays("first.npz", {{"input", first}});
  ASSERT_EQ(run("run model.safetensors first.npz -o start.npz"), 0);
  ASSERT_EQ(run("run model.safetensors input.npz --initial-state start.npz -o y.npy"), 0)
      << bytes_of("err");
  const Cell cell = Model::load(path("model.safetensors")).cell();
  const Tensor whole = dynamic_rnn(cell, concat({tile(first, {1, 2, 1}), x_}, 0)).outputs;
  EXPECT_TRUE(same(arrays_in("y.npy")["arr_0"], slice(whole, 0, 6, 12)));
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
            "nestrnn: bad.npz: state/1/c: expected float32[2,5] for 2 rows, got "
            "float32[3,5]\n");
  EXPECT_EQ(refusal({{"input", x_}, {"lengths", Tensor::of({1, 7})}}),
            "nestrnn: bad.npz: lengths[1]: expected 0 to 6 (the steps), got 7\n");
  EXPECT_EQ(refusal({{"x\n", x_}}),
            "nestrnn: bad.npz: expected an array named input, got x\\x0a\n");
  EXPECT_TRUE(refusal({{"input", x_}, {"length", arange(2)}})
                  .starts_with("nestrnn: bad.npz: there is no use for length;"));
  EXPECT_EQ(bytes_of("y.npz"), "earlier");

  EXPECT_EQ(run("run model.safetensors input.npz -o ./model.safetensors"), 1);
  EXPECT_TRUE(says("err", "would replace"));
}

TEST_F(Program, TakesTheFormatFromAnEndingInAnyCase) {
  ASSERT_EQ(run("run model.safetensors input.npz -o Y.NPY"), 0);
  EXPECT_TRUE(bytes_of("Y.NPY").starts_with("\x93NUMPY"));
  ASSERT_EQ(run("run model.safetensors input.npz -o Y.SafeTensors"), 0);
  EXPECT_TRUE(from_safetensors(bytes_of("Y.SafeTensors")).arrays.contains("output"));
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
           {"demo", "alignments: float32[12,9]"}}) {
    EXPECT_EQ(run(arguments), 0) << arguments;
    EXPECT_TRUE(says("out", text));
    EXPECT_EQ(bytes_of("err"), "");
  }
  EXPECT_EQ(run("run model.safetensors input.npz --verbose"), 0);
  EXPECT_TRUE(says("err", "LSTM, 2 layers"));
}

class Tuning : public Program {
 protected:
  // Outputs of the model from a state that it doesn't know.
  Tuning() {
    const Model model = Model::load(path("model.safetensors"));
    const TrainableInitialState hidden(Weights().state_for(model.cell(), 1));
    data_ = {{"input", Random(1).normal({5, 20, 3})}, {"lengths", mixed_lengths(5, 20)}};
    data_["target"] =
        dynamic_rnn(model.cell(), data_["input"], {data_["lengths"], hidden(20)}).outputs;
  }

  int tune(const std::string& flags) {
    put_arrays("data.npz", data_);
    return run("tune model.safetensors data.npz " + flags);
  }

  // How many times smaller the loss that it printed became.
  double gain() const {
    std::smatch found;
    const std::string printed = bytes_of("out");
    EXPECT_TRUE(
        std::regex_search(printed, found, std::regex("held-out rows: (\\S+) before, (\\S+) after")))
        << printed;
    return found.empty() ? 0 : std::stod(found[1]) / std::stod(found[2]);
  }

  Arrays data_;
};

TEST_F(Tuning, LearnsAStateThatRunThenUses) {
  ASSERT_EQ(tune("-o state.safetensors --batch-size 4"), 0);
  EXPECT_GT(gain(), 100);
  EXPECT_EQ(bytes_of("err"), "");
  ASSERT_EQ(run("run model.safetensors data.npz --initial-state state.safetensors -o y.npz"), 0);
  EXPECT_TRUE(near(arrays_in("y.npz")["output"], data_["target"], 0.03));

  ASSERT_EQ(tune("-o again.safetensors --batch-size 4"), 0);
  ASSERT_EQ(tune("-o other.safetensors --batch-size 4 --seed 1"), 0);
  EXPECT_EQ(bytes_of("again.safetensors"), bytes_of("state.safetensors"));
  EXPECT_NE(bytes_of("other.safetensors"), bytes_of("state.safetensors"));

  put_arrays("small.safetensors", state_dict(4, 3, 4, 2));
  EXPECT_EQ(run("run small.safetensors data.npz --initial-state state.safetensors"), 1);
  EXPECT_TRUE(says("err", "state.safetensors is not for this model"));
}

TEST_F(Tuning, KeepsTheMaskOfTheStateThatItStartsFrom) {
  const Tensors values = Weights().state_for(Model::load(path("model.safetensors")).cell(), 1);
  const Nest<bool> mask = pack_sequence_as(values, std::array{false, true, true, true});
  save_initial_state(path("start"),
                     TrainableInitialState(map_structure(std::negate<>(), values), mask));
  ASSERT_EQ(tune("-o state --initial-state start --epochs 2"), 0);
  const TrainableInitialState tuned = load_initial_state(path("state"));
  EXPECT_EQ(tuned.mask(), mask);
  EXPECT_TRUE(same(tuned.values()[0]["c"], -values[0]["c"]));
  EXPECT_FALSE(same(tuned.values()[0]["h"], -values[0]["h"]));
}

TEST_F(Tuning, LearnsFromBatchMajorClasses) {
  data_["input"] = transpose(data_["input"], {1, 0, 2});
  data_["target"] = transpose(argmax(data_["target"]));
  ASSERT_EQ(tune("-o state.safetensors --batch-major --optimizer sgd --learning-rate 0.5"), 0);
  EXPECT_TRUE(says("out", "cross-entropy"));
  EXPECT_GT(gain(), 1.05);
}

TEST_F(Tuning, StopsAtNaNAndWritesNothing) {
  data_["target"] = where(equal(counting({20, 1}), 3), kNaN, data_["target"]);
  data_.erase("lengths");
  EXPECT_EQ(tune("-o state.safetensors"), 1);
  EXPECT_TRUE(says("err", "data.npz: the loss is NaN"));
  data_.erase("target");
  EXPECT_EQ(tune("-o state.safetensors"), 1);
  EXPECT_TRUE(says("err", "target: expected floats [5,20,5]"));
  data_["target"] = full({5, 20}, 5, DType::int32);
  EXPECT_EQ(tune("-o state.safetensors"), 1);
  EXPECT_TRUE(says("err", "target: expected classes from 0 to 4, got 5"));
  for (const char* flags : {"-o state.safetensors --held-out 1",
                            "-o state.safetensors --momentum 0.5", "-o state.npz"}) {
    EXPECT_EQ(tune(flags), 2) << flags;
  }
  EXPECT_FALSE(std::filesystem::exists(path("state.safetensors")));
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
