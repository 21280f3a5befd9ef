// Steps many live streams of an ONNX graph through nestrnn's public API, as a host does, and prints
// the median microseconds for one frame of one stream. Outputs are checked first.
//
//   live_streams SECONDS STREAMS THREADS MODEL STREAM.npz ATOL IN=OUT...
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <numeric>
#include <random>
#include <stdexcept>

#include "nestrnn/nestrnn.h"

using namespace nestrnn;

namespace {

using Frames = std::vector<Nest<Tensor>>;

constexpr int64_t kOpenStreams = 1024;  // so that a batch's state is not already in the cache
constexpr int64_t kAges = 5;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// [1, streams, ...]: for each stream, the recording's frame at its own age.
Nest<Tensor> frame(const Model& model, const Arrays& recording, std::span<const int64_t> ages) {
  std::vector<std::pair<std::string, Nest<Tensor>>> leaves;
  for (const std::string& name : model.input_names()) {
    const std::vector<Tensor> frames = unstack(recording.at(name));
    std::vector<Tensor> rows;
    for (const int64_t age : ages) rows.push_back(frames[age % frames.size()]);
    leaves.emplace_back(name, expand_dims(stack(rows), 0));
  }
  return dict_of(leaves);
}

double largest_error(const Tensor& got, const Tensor& expected) {
  const auto a = got.to_vector<float>();
  const auto b = expected.to_vector<float>();
  double worst = a.size() == b.size() ? 0 : INFINITY;
  for (size_t i = 0; i < std::min(a.size(), b.size()); ++i) {
    const double error = std::abs(a[i] - b[i]);
    worst = std::isnan(error) ? INFINITY : std::max(worst, error);
  }
  return worst;
}

// Stream s starts s % kAges frames ahead, and all are checked until the oldest reaches the
// recording's end. Returns the batches that were fed.
Frames check(Streams& streams, std::span<const StreamId> ids, const Arrays& recording,
             double tolerance) {
  const Model& model = streams.model();
  std::vector<int64_t> ages(ids.size());
  for (int64_t s = 0; s < std::ssize(ids); ++s) {
    for (; ages[s] < s % kAges; ++ages[s])
      streams.step({&ids[s], 1}, frame(model, recording, {&ages[s], 1}));
  }
  Frames frames;
  Nest<Tensor> outputs;
  for (int64_t t = kAges; t <= recording.at(model.input_names()[0]).shape(0); ++t) {
    frames.push_back(frame(model, recording, ages));
    streams.step_into(outputs, ids, frames.back());
    for (int64_t s = 0; s < std::ssize(ids); ++ages[s++]) {
      for (const std::string& name : model.output_names()) {
        const double error = largest_error(slice(outputs[name], 1, s, s + 1),
                                           slice(recording.at(name), 0, ages[s], ages[s] + 1));
        if (error > tolerance)
          throw std::runtime_error(name + " is off by " + std::to_string(error));
      }
    }
  }
  if (frames.empty()) throw std::runtime_error("the recording is too short");
  return frames;
}

double median_us(Streams& streams, std::span<const StreamId> ids, int64_t count,
                 const Frames& frames, double seconds) {
  std::vector<double> samples;
  Nest<Tensor> outputs;
  const int64_t batches = kOpenStreams / count;
  for (const double end = now() + seconds; samples.size() < 5 || now() < end;) {
    const size_t call = samples.size();
    const double start = now();
    streams.step_into(outputs, ids.subspan(call % batches * count, count),
                      frames[call % frames.size()]);
    samples.push_back((now() - start) / count * 1e6);
  }
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc < 8) return std::fputs("usage: see the top of live_streams.cc\n", stderr), 2;
  const int64_t count = std::stol(argv[2]);
  if (count < 1 || count > kOpenStreams) throw std::runtime_error("expected 1 to 1024 streams");
  const Arrays recording = read_arrays(argv[5]).arrays;
  LoadOptions options;
  for (const std::string& pair : std::vector<std::string>(argv + 7, argv + argc))
    options.state.push_back({pair.substr(0, pair.find('=')), pair.substr(pair.find('=') + 1)});
  if (recording.contains("sr")) options.bound_inputs["sr"] = unstack(recording.at("sr"))[0];
  Streams streams(Model::load(argv[4], options),
                  {.capacity = kOpenStreams, .session = {.threads = std::stoi(argv[3])}});
  std::vector<StreamId> ids(kOpenStreams);
  std::iota(ids.begin(), ids.end(), 0);
  for (const StreamId id : ids) streams.open(id);
  // NOLINTNEXTLINE(bugprone-random-generator-seed): each run should time the same work
  std::ranges::shuffle(ids, std::mt19937(1));

  Frames frames = check(streams, std::span(ids).first(count), recording, std::stod(argv[6]));
  frames.resize(std::min<size_t>(frames.size(), 8));
  std::printf("%.3f\n", median_us(streams, ids, count, frames, std::stod(argv[1])));
} catch (const std::exception& error) {
  std::fprintf(stderr, "live_streams: %s\n", error.what());
  return 1;
}
