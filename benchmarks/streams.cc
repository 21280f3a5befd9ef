// What the stream table and the batcher cost, each beside the plain calls that they replace.
#include <fstream>
#include <numeric>
#include <random>
#include <thread>

#include <benchmark/benchmark.h>
#include <unistd.h>

#include "workloads.h"

namespace nestrnn::bench {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double percentile(std::vector<double> samples, size_t percent) {
  std::ranges::sort(samples);
  return samples[samples.size() * percent / 100];
}

// Opens the streams from 0 on, and steps each once, so that its row is in memory.
std::vector<StreamId> fill(Streams& streams, std::vector<StreamId> ids, int64_t features) {
  constexpr int64_t kBatch = 100;
  std::iota(ids.begin(), ids.end(), 0);
  for (const StreamId id : ids) streams.open(id);
  const Tensor x = Random(1).normal({1, kBatch, features});
  for (size_t i = 0; i < ids.size(); i += kBatch) streams.step({&ids[i], kBatch}, x);
  return ids;
}

// The two take turns. Each stream comes round once in 156 steps, so its state has left the caches
// that are nearest.
void streams_64_of_10000(benchmark::State& state) {
  const Workload& w = workload("step-64-streams");
  const Model model = make_model(w);
  Streams streams(model);
  std::vector<StreamId> ids = fill(streams, std::vector<StreamId>(10'000), w.features);
  std::ranges::shuffle(ids, std::mt19937(std::random_device()()));
  Session session(model);
  const Nest<Tensor> x = Random(3).normal({1, 64, w.features});
  RnnResult result;
  Nest<Tensor> outputs;
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    auto start = Clock::now();
    for (size_t i = 0; i + 64 <= ids.size(); i += 64)
      session.run_into(result, x, {.initial_state = result.state});
    const double plain = seconds_since(start);
    start = Clock::now();
    for (size_t i = 0; i + 64 <= ids.size(); i += 64) streams.step_into(outputs, {&ids[i], 64}, x);
    ratios.push_back(seconds_since(start) / plain);
  }
  state.counters["times_plain"] = percentile(ratios, 50);
}
BENCHMARK(streams_64_of_10000)->Iterations(31)->Unit(benchmark::kMillisecond);

double resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return static_cast<double>(pages * sysconf(_SC_PAGESIZE));
}

void streams_million(benchmark::State& state) {
  constexpr int64_t kStreams = 1'000'000;
  const Workload& w = workload("step-tiny");
  const Model model = make_model(w);
  while (state.KeepRunning()) {
    std::vector<StreamId> ids(kStreams, 1);
    const double before = resident_bytes();
    Streams streams(model, {.capacity = kStreams});
    ids = fill(streams, std::move(ids), w.features);
    const auto state_bytes = static_cast<double>(2 * w.hidden * sizeof(float));
    state.counters["bytes_over_state"] = (resident_bytes() - before) / kStreams - state_bytes;
  }
}
BENCHMARK(streams_million)->Iterations(1)->Unit(benchmark::kMillisecond);

constexpr int64_t kInFlight = 1000;

// Frames a second, with a session for each stream's turn and a state for each stream.
double rate_alone(const Model& model, const Tensor& frame) {
  Session session(model);
  std::vector<RnnResult> all(kInFlight);
  const Nest<Tensor> x = expand_dims(frame, 1);
  const auto start = Clock::now();
  for (int round = 0; round < 8; ++round) {
    for (RnnResult& one : all) session.run_into(one, x, {.initial_state = one.state});
  }
  return 8 * kInFlight / seconds_since(start);
}

// Each answer submits its stream's next frame, so that all the work is on the batcher's one core.
double rate_batched(const Streams& streams, const Tensor& frame) {
  constexpr int64_t kFrames = 24 * kInFlight;
  std::promise<void> done;
  int64_t answered = 0;
  Batcher batcher(streams);
  const std::function<void(StreamId)> submit = [&](StreamId id) {
    batcher.submit({id, frame}, [&, id](const Nest<Tensor>&, const std::exception_ptr&) {
      if (++answered <= kFrames - kInFlight) submit(id);
      if (answered == kFrames) done.set_value();
    });
  };
  const auto start = Clock::now();
  for (StreamId id = 0; id < kInFlight; ++id) submit(id);
  done.get_future().wait();
  return kFrames / seconds_since(start);
}

// Microseconds from when each frame is due, with Poisson arrivals from another thread for a second.
std::vector<double> latencies_at(double rate, const Streams& streams, const Tensor& frame) {
  std::vector<double> latencies(static_cast<size_t>(rate));
  std::mt19937 random(std::random_device{}());
  std::exponential_distribution<double> gap(rate);
  Batcher batcher(streams, {.max_queue = std::ssize(latencies)});
  Clock::time_point due = Clock::now();
  for (size_t i = 0; i < latencies.size(); ++i) {
    due += std::chrono::nanoseconds(static_cast<int64_t>(gap(random) * 1e9));
    while (Clock::now() < due) std::this_thread::yield();
    batcher.submit({i % kInFlight, frame},
                   [&, i, due](const Nest<Tensor>&, const std::exception_ptr&) {
                     latencies[i] = seconds_since(due) * 1e6;
                   });
  }
  batcher.shutdown();
  return latencies;
}

void batcher_1000_streams(benchmark::State& state) {
  const Workload& w = workload("step-denoise");
  Streams streams(make_model(w));
  fill(streams, std::vector<StreamId>(kInFlight), w.features);
  const Tensor frame = Random(3).normal({1, w.features});
  std::vector<double> rates;
  std::vector<double> ratios;
  while (state.KeepRunning()) {
    rates.push_back(rate_batched(streams, frame));
    ratios.push_back(rates.back() / rate_alone(streams.model(), frame));
  }
  state.counters["frames_a_second"] = percentile(rates, 50);
  state.counters["times_alone"] = percentile(ratios, 50);
  for (const int load : {50, 90}) {
    const auto latencies = latencies_at(percentile(rates, 50) * load / 100, streams, frame);
    state.counters["p50_us_at_" + std::to_string(load)] = percentile(latencies, 50);
    state.counters["p99_us_at_" + std::to_string(load)] = percentile(latencies, 99);
  }
}
BENCHMARK(batcher_1000_streams)->Iterations(7)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace nestrnn::bench
