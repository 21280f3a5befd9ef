// `nestrnn stream` on WAV files.
#include <sndfile.h>

#include "cli/program.h"
#include "support/timed_graphs.h"

namespace nestrnn::test {
namespace {

class StreamRecording : public Program {
 protected:
  // `samples` is [length, channels].
  void put_wav(const std::string& name, const Tensor& samples,
               int format = SF_FORMAT_WAV | SF_FORMAT_FLOAT) const {
    SF_INFO info{0, 8000, static_cast<int>(samples.shape(1)), format, 0, 0};
    SNDFILE* file = sf_open(path(name).c_str(), SFM_WRITE, &info);
    sf_command(file, SFC_SET_CLIPPING, nullptr, SF_TRUE);  // which scales by a power of two
    sf_writef_float(file, samples.data<float>().data(), samples.shape(0));
    sf_close(file);
  }

  Tensor samples_in(const std::string& name, int encoding) const {
    EXPECT_EQ(bytes_of(name).substr(0, 4), "RIFF");
    SF_INFO info{};
    SNDFILE* file = sf_open(path(name).c_str(), SFM_READ, &info);
    EXPECT_EQ(std::pair(info.samplerate, info.format & SF_FORMAT_SUBMASK),
              std::pair(8000, encoding));
    Tensor samples = zeros({info.frames, info.channels});
    sf_readf_float(file, samples.mutable_data<float>().data(), info.frames);
    sf_close(file);
    return samples;
  }

  Verdict refuses(const std::string& arguments, const std::string& text) const {
    return run("stream " + arguments) == 1 ? says("err", text) : Verdict(false) << bytes_of("err");
  }

  // From two samples a frame to the sum of all so far.
  static GraphWriter running_total() {
    GraphWriter graph;
    graph.input("x", {1, 2}).input("sr", {}, DType::int64).input("state", {1, 1});
    graph.node("ReduceSum", {"x"}, {"sum"}).node("Add", {"sum", "state"}, {"state_out"});
    return graph.node("Identity", {"state_out"}, {"y"})
        .output("y", {1, 1})
        .output("state_out", {1, 1});
  }

  Tensor stereo_ = floats({1, -1, 2, -2, 4, -4, 8, -8, 16, -16}, {5, 2}) / 64;
};

TEST_F(StreamRecording, FiltersEachChannelAndKeepsTheLengthAndEncoding) {
  put("m.onnx", moving_sum().model());
  const Tensor sums = floats({7, -7, 15, -15, 31, -31, 30, -30, 28, -28}, {5, 2}) / 64;
  for (const int format : {SF_FORMAT_WAV | SF_FORMAT_PCM_16, SF_FORMAT_WAVEX | SF_FORMAT_PCM_24,
                           SF_FORMAT_WAV | SF_FORMAT_FLOAT, SF_FORMAT_FLAC | SF_FORMAT_PCM_16}) {
    put_wav("IN.WAV", stereo_, format);
    ASSERT_EQ(run("stream m.onnx IN.WAV --carry-state --frame-size 2 -o out.wav"), 0)
        << bytes_of("err");
    EXPECT_TRUE(same(samples_in("out.wav", format & SF_FORMAT_SUBMASK), sums));
  }
}

TEST_F(StreamRecording, ClipsWhatPcmCannotHold) {
  put("m.onnx", moving_sum().model());
  put_wav("in.wav", full({3, 1}, -0.5), SF_FORMAT_WAV | SF_FORMAT_PCM_16);
  ASSERT_EQ(run("stream m.onnx in.wav --carry-state --frame-size 3 -o out.wav"), 0);
  EXPECT_TRUE(same(samples_in("out.wav", SF_FORMAT_PCM_16), full({3, 1}, -1)));
}

TEST_F(StreamRecording, GivesADetectorsOutputForEachFrame) {
  put("m.onnx", running_total().model());
  const Tensor totals = floats({3, 15, 31}, {3, 1, 1}) / 64;
  const std::string command =
      "stream m.onnx in.wav --state state=state_out --bind sr=8000 -o y.npz";
  put_wav("in.wav", slice(stereo_, 1, 0, 1).contiguous());
  ASSERT_EQ(run(command), 0) << bytes_of("err");
  EXPECT_TRUE(same(as_nest(arrays_in("y.npz")), dict({{"y", totals}})));
  put_wav("in.wav", stereo_);
  ASSERT_EQ(run(command), 0);
  EXPECT_TRUE(same(arrays_in("y.npz")["y"], stack({totals, -totals})));
}

TEST_F(StreamRecording, NamesWhatDoesNotFit) {
  put("total.onnx", running_total().model());
  put("sum.onnx", moving_sum().model());
  put("rnn.onnx", learned_rnn().model());
  put_wav("in.wav", stereo_);
  put_wav("long.wav", zeros({10'000, 1}));
  put("text.wav", "no sound");
  const std::string total = "total.onnx --state state=state_out ";
  EXPECT_TRUE(refuses(total + "in.wav", "the graph takes x, sr"));
  EXPECT_TRUE(refuses(total + "in.wav --bind sr=16000",
                      "8000 samples a second, and the model's sr is 16000"));
  EXPECT_TRUE(refuses(total + "in.wav --bind sr=8000 -o out.wav", "the graph has none"));
  EXPECT_TRUE(refuses(total + "in.wav --bind sr=8000 --frame-size 3", "takes 2 samples"));
  EXPECT_TRUE(refuses(total + "text.wav --bind sr=8000", "text.wav: "));
  EXPECT_TRUE(refuses(total + "long.wav --bind sr=8000 --max-bytes 9999", "(max_bytes)"));
  EXPECT_TRUE(refuses("sum.onnx in.wav", "give --frame-size"));
  EXPECT_TRUE(refuses("rnn.onnx in.wav --carry-state --frame-size 2", "3 features a step"));
  EXPECT_TRUE(refuses("sum.onnx in.wav --frame-size 2 -o in.wav", "would replace"));
  EXPECT_TRUE(refuses("sum.onnx in.wav --frame-size 2 -o out.mp3", ".wav alone"));
  EXPECT_TRUE(refuses("sum.onnx input.npz -o out.wav", "need a recording"));
  EXPECT_TRUE(refuses("model.safetensors in.wav", "is for ONNX graphs"));
  EXPECT_FALSE(std::filesystem::exists(path("out.wav")));
}

}  // namespace
}  // namespace nestrnn::test
