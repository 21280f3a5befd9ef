// An LSTM and a GRU that are written from public ops and compiled, beside the built-in ones. An
// argument picks the rows whose names hold it.
#include <cstdio>

#include "../median.h"
#include "../workloads.h"

namespace {

using namespace nestrnn;

Cell own_lstm(const RecurrentWeights& w) {
  const Linear input(w.input, w.bias + w.recurrent_bias);
  const Linear recurrent(w.recurrent);
  const TensorSpec units = per_row({w.recurrent.shape(1)});
  return compile(Cell({.output = units, .state = tuple(units, units)},
                      [=](const Tensor& x, const Nest<Tensor>& state) {
                        const auto [i, f, g, o] = split<4>(input(x) + recurrent(state[1]), 1);
                        const Tensor c = sigmoid(f) * state[0] + sigmoid(i) * tanh(g);
                        const Tensor h = sigmoid(o) * tanh(c);
                        return Step{h, tuple(c, h)};
                      }));
}

Cell own_gru(const RecurrentWeights& w) {
  const Linear input(w.input, w.bias);
  const Linear recurrent(w.recurrent, w.recurrent_bias);
  const TensorSpec units = per_row({w.recurrent.shape(1)});
  return compile(Cell({.output = units, .state = units}, [=](const Tensor& x, const Tensor& h) {
    const auto [xr, xz, xn] = split<3>(input(x), 1);
    const auto [hr, hz, hn] = split<3>(recurrent(h), 1);
    const Tensor n = tanh(xn + sigmoid(xr + hr) * hn);
    const Tensor next = n + sigmoid(xz + hz) * (h - n);
    return Step{next, next};
  }));
}

void compare(const bench::Workload& w) {
  std::array sessions{Session(bench::make_model(w)),
                      Session(bench::model_of(w, {}, w.gates == 4 ? own_lstm : own_gru))};
  const Nest<Tensor> x = Random(3).normal({w.steps, w.batch, w.features});
  const RnnOptions options{.lengths = bench::make_lengths(w)};
  std::array<RnnResult, 2> results;
  std::vector<std::array<double, 2>> rounds(9);
  for (std::array<double, 2>& round : rounds) {
    for (const size_t i : {0, 1})
      round[i] = bench::median_us([&] { sessions[i].run_into(results[i], x, options); },
                                  bench::kGlance, 3);
  }
  if (!(reduce_max(abs(results[0].outputs - results[1].outputs)).item<float>() < 1e-4))
    throw std::runtime_error("the two disagree");
  std::ranges::sort(rounds, {}, [](const auto& round) { return round[1] / round[0]; });
  const auto [built_in, own] = rounds[rounds.size() / 2];
  std::printf("%-16s %12.2f %12.2f %6.2f\n", w.name, built_in, own, own / built_in);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    std::printf("%-16s %12s %12s %6s\n", "microseconds", "built in", "compiled", "ratio");
    for (const bench::Workload& w : bench::kWorkloads) {
      if (argc < 2 || std::string_view(w.name).find(argv[1]) != std::string_view::npos) compare(w);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 1;
  }
}
