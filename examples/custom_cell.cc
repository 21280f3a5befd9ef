// A cell of one's own, with a nested state of mixed rank and dtype, over rows of mixed length.
#include <limits>

#include "commands.h"
#include "nestrnn/nestrnn.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

// Follows a sensor: it keeps the running mean and the range of the readings, and gives out how far
// each one lies from the mean so far.
Cell tracker_cell() {
  const TensorSpec number = per_row({1});
  const CellSpec spec{
      .input = number,
      .output = number,
      .state = dict<TensorSpec>(
          {{"count", per_row({}, DType::int32)},
           {"mean", number},
           {"range", namedtuple<TensorSpec>("Range", {{"low", number}, {"high", number}})}})};
  return {spec, [](const Tensor& x, const Nest<Tensor>& state) -> Step {
            const Tensor count = state["count"] + 1;
            const Tensor seen = expand_dims(cast(count, DType::float32), 1);
            const Tensor mean = state["mean"] + (x - state["mean"]) / seen;
            const Tensor low = where(equal(seen, 1), x, minimum(x, state["range"]["low"]));
            const Tensor high = where(equal(seen, 1), x, maximum(x, state["range"]["high"]));
            return {x - mean,
                    dict({{"count", count},
                          {"mean", mean},
                          {"range", namedtuple("Range", {{"low", low}, {"high", high}})}})};
          }};
}

void print_rows(std::string_view title, const Tensor& rows) {
  fmt::print("{}\n", title);
  for (const Tensor& row : unstack(rows))
    fmt::print("{:>7.2f}\n", fmt::join(row.to_vector<float>(), ""));
}

}  // namespace

void demo_command() {
  constexpr float kPad = std::numeric_limits<float>::quiet_NaN();
  const Tensor readings = Tensor::of<float>({20, 22, 21, 25, 22,      //
                                             3, 5, kPad, kPad, kPad,  //
                                             -1, -4, 2, 7, kPad},
                                            {3, 5, 1});
  const Tensor lengths = Tensor::of({5, 2, 4});

  const auto [outputs, state] =
      dynamic_rnn(tracker_cell(), readings, {.lengths = lengths, .time_major = false});

  print_rows("Three sensors, with 5, 2 and 4 readings, as one padded batch:", readings);
  print_rows("\nA custom cell gives each reading's distance from the mean so far:", outputs);
  fmt::print("\nIts nested state stopped at each row's own end:\n{}", to_tree(state));
}

}  // namespace nestrnn::cli
