// nestrnn_floors [floors|precision|scaling|sweep]: the built-in cells beside the core's limits, and
// beside themselves. Each figure is the median of rounds in which all that it compares take turns.
#include <cstdio>
#include <map>

#include <malloc.h>

#include "benchmarks/floors/machine.h"
#include "benchmarks/median.h"
#include "benchmarks/workloads.h"

namespace nestrnn::bench {
namespace {

constexpr int kRounds = 9;

class Case {
 public:
  explicit Case(const Workload& w, Precision precision = Precision::float32)
      : session_(make_model(w, {}, precision)),
        input_(Random(3).normal({w.steps, w.batch, w.features})),
        options_{.lengths = make_lengths(w)},
        rows_(reduce_sum(options_.lengths).item<int32_t>()) {}

  double rows() const { return rows_; }
  void run() { session_.run_into(result_, input_, options_); }

  // Short calls are timed in groups, so that the clock weighs nothing.
  double time_us(std::chrono::milliseconds how_long = kGlance) {
    const int calls = input_.leaf().size() < 1000 ? 20 : 1;
    const auto group = [&] {
      for (int i = 0; i < calls; ++i) run();
    };
    return median_us(group, how_long, 3) / calls;
  }

 private:
  Session session_;
  Nest<Tensor> input_;
  RnnOptions options_;
  RnnResult result_;
  double rows_;
};

// `measure` gives several figures at once.
template <class Measure>
auto medians(const Measure& measure, int rounds = kRounds) {
  std::vector<decltype(measure())> all(rounds);
  std::ranges::generate(all, measure);
  auto result = all[0];
  for (size_t i = 0; i < result.size(); ++i) {
    std::ranges::sort(all, {}, [&](const auto& figures) { return figures[i]; });
    result[i] = all[rounds / 2][i];
  }
  return result;
}

// Each product takes the longer of its arithmetic and the reading of its weights. The inputs'
// weights are read once; the recurrent ones at each step, when only they need be in the cache.
double products_floor_us(const Workload& w, double rows, double peak) {
  const auto recurrent = static_cast<double>(w.gates * w.hidden * w.hidden);
  const double all = w.flops() / 2;
  const double rate_of_all = read_rate(static_cast<int64_t>(4 * all));
  if (w.steps == 1) return std::max(rows * w.flops() / peak, 4 * all / rate_of_all);
  const auto sides = static_cast<double>(w.layers * w.directions);
  const double inputs = all - sides * recurrent;
  const double reading =
      4 * recurrent * static_cast<double>(w.steps) / read_rate(static_cast<int64_t>(4 * recurrent));
  return std::max(2 * rows * inputs / peak, 4 * inputs / rate_of_all) +
         sides * std::max(2 * rows * recurrent / peak, reading);
}

// At the rate of the library's cheaper activation, the sigmoid, over an array in the cache.
double activations_floor_us(const Workload& w, double rows) {
  constexpr int64_t kValues = 4096;
  const Tensor x = Random(4).normal({kValues});
  const auto group = [&] {
    for (int i = 0; i < 20; ++i) sigmoid(x);
  };
  const int64_t in_a_step = w.layers * w.directions * w.hidden * (w.gates == 4 ? 5 : 3);
  return rows * static_cast<double>(in_a_step) * median_us(group, kGlance) / (20 * kValues);
}

void floors() {
  std::puts("row\tus\tfloor us\ttime / floor\tpeak GFLOP/s\t% of peak");
  for (const Workload& w : kWorkloads) {
    Case one(w);
    const auto figures = medians([&] {
      const double peak = peak_flops();
      const double time = one.time_us();
      const double floor =
          products_floor_us(w, one.rows(), peak) + activations_floor_us(w, one.rows());
      return std::array{time, floor, time / floor, peak / 1e3,
                        100 * one.rows() * w.flops() / time / peak};
    });
    std::printf("%s\t%.2f\t%.2f\t%.2f\t%.0f\t%.0f\n", w.name, figures[0], figures[1], figures[2],
                figures[3], figures[4]);
  }
}

void precision() {
  std::puts("row\tf16 speed-up\tint8 speed-up");
  for (const Workload& w : kWorkloads) {
    std::array cases{Case(w), Case(w, Precision::float16), Case(w, Precision::int8)};
    const auto figures = medians([&] {
      const double exact = cases[0].time_us();
      return std::array{exact / cases[1].time_us(), exact / cases[2].time_us()};
    });
    std::printf("%s\t%.2f\t%.2f\n", w.name, figures[0], figures[1]);
  }
}

// What a first call leaves allocated, less the outputs of the layers.
double scratch_kilobytes(const Workload& w) {
  const auto allocated = [] {
    return static_cast<double>(mallinfo2().uordblks + mallinfo2().hblkhd);
  };
  Case one(w);
  const double before = allocated();
  one.run();
  const int64_t outputs =
      std::min<int64_t>(w.layers, 3) * w.steps * w.batch * w.directions * w.hidden;
  return std::max(0.0, allocated() - before - 4 * static_cast<double>(outputs)) / 1024;
}

void scaling() {
  std::puts("row\t10 x steps\t10 x batch\tscratch KB\twith 10 x steps");
  for (const Workload& w : kWorkloads) {
    Workload longer = w;
    Workload taller = w;
    longer.steps *= 10;
    taller.batch *= 10;
    std::array cases{Case(w), Case(longer), Case(taller)};
    // For each row that takes a step, since a ragged batch has other lengths.
    const auto cost = [&](size_t i) { return cases[i].time_us() / cases[i].rows(); };
    const auto figures = medians(
        [&] {
          const double plain = cost(0);
          return std::array{10 * cost(1) / plain, 10 * cost(2) / plain};
        },
        3);
    std::printf("%s\t%.1f\t%.1f\t%.0f\t%.0f\n", w.name, figures[0], figures[1],
                scratch_kilobytes(w), scratch_kilobytes(longer));
  }
}

// An LSTM with as many inputs as units, over 8 steps. A sweep is long, so each point is the best of
// three passes, which shows a cliff and not a neighbour.
void sweep() {
  std::vector<std::pair<int64_t, int64_t>> points;
  for (const int64_t batch : {1, 4, 64}) {
    for (const int64_t hidden : {8,   9,   16,  17,  24,  32,  33,  50,  63,  64,  65,  100,  127,
                                 128, 129, 200, 255, 256, 257, 400, 511, 512, 513, 750, 1023, 1024})
      points.emplace_back(hidden, batch);
  }
  for (const int64_t hidden : {32, 128, 512}) {
    for (const int64_t batch : {2, 3, 5, 6, 7, 8, 9, 12, 13, 16, 17, 32, 33, 96, 97, 128, 200, 256})
      points.emplace_back(hidden, batch);
  }
  std::map<std::pair<int64_t, int64_t>, double> best;
  for (int pass = 0; pass < 3; ++pass) {
    for (const auto& point : points) {
      const Workload w{"", 4, 1, 1, point.first, point.first, point.second, 8};
      Case one(w);
      best[point] = std::max(best[point], one.rows() * w.flops() / one.time_us(kGlance / 4) / 1e3);
    }
  }
  std::puts("hidden\tbatch\tGFLOP/s");
  for (const auto& [point, rate] : best)
    std::printf("%ld\t%ld\t%.1f\n", point.first, point.second, rate);
}

}  // namespace
}  // namespace nestrnn::bench

int main(int argc, char** argv) try {
  using namespace nestrnn::bench;
  const std::map<std::string_view, void (*)()> parts{
      {"floors", floors}, {"precision", precision}, {"scaling", scaling}, {"sweep", sweep}};
  const auto part = parts.find(argc > 1 ? argv[1] : "floors");
  if (part == parts.end())
    throw std::invalid_argument("expected floors, precision, scaling or sweep");
  part->second();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
