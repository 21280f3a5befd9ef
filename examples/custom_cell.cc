// A custom cell, with a nested state of mixed rank and dtype, over rows of mixed length.
#include <iostream>

#include <nestrnn/nestrnn.h>

using namespace nestrnn;

namespace {

// Follows a sensor: it keeps the running mean and the range of the readings, and outputs how far
// each one lies from the mean so far.
Cell tracker_cell() {
  const TensorSpec number = per_row({});
  const CellSpec spec{
      .input = number,
      .output = number,
      .state = dict<TensorSpec>(
          {{"count", per_row({}, DType::int32)},
           {"mean", number},
           {"range", namedtuple<TensorSpec>("Range", {{"low", number}, {"high", number}})}})};
  return {spec, [](const Tensor& x, const Nest<Tensor>& state) -> Step {
            const Tensor count = state["count"] + 1;
            const Tensor mean = state["mean"] + (x - state["mean"]) / cast(count, DType::float32);
            const Tensor low = where(equal(count, 1), x, minimum(x, state["range"]["low"]));
            const Tensor high = where(equal(count, 1), x, maximum(x, state["range"]["high"]));
            return {x - mean,
                    dict({{"count", count},
                          {"mean", mean},
                          {"range", namedtuple("Range", {{"low", low}, {"high", high}})}})};
          }};
}

}  // namespace

int main() try {
  // Two sensors, with four readings and two.
  const Tensor readings = Tensor::of<float>({20, 22, 21, 25, 3, 5, 0, 0}, {2, 4});
  const auto [distances, state] =
      dynamic_rnn(tracker_cell(), readings, {.lengths = Tensor::of({4, 2}), .time_major = false});
  std::cout << distances << '\n' << to_tree(state);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
