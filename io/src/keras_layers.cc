#include "io/src/keras_layers.h"

#include <algorithm>
#include <optional>
#include <span>

#include "core/internal/check.h"
#include "core/internal/log.h"

namespace nestrnn::internal {
namespace {

// The shapes of one direction of a layer: a kernel, a recurrent kernel, and perhaps a bias.
using Direction = std::span<const Shape>;

bool is_recurrent_kernel(const Shape& shape) {
  const auto has_gates = [&](int64_t gates) { return shape[1] == gates * shape[0]; };
  return shape.rank() == 2 && (has_gates(1) || has_gates(3) || has_gates(4));
}

bool starts_direction(std::span<const Shape> rest) {
  return rest.size() >= 2 && rest[0].rank() == 2 && is_recurrent_kernel(rest[1]) &&
         rest[0][1] == rest[1][1];
}

// A GRU's bias [2, 3 * units] looks like a kernel for two features, so this works back from the end
// to see which leaves a rest that can be read.
std::vector<Direction> split_directions(std::span<const Shape> shapes) {
  const auto has_bias = [&](size_t at) {
    const Shape& recurrent = shapes[at + 1];
    const int64_t sums = recurrent[1];
    return at + 2 < shapes.size() &&
           (shapes[at + 2] == Shape{sums} ||
            (sums == 3 * recurrent[0] && shapes[at + 2] == Shape{2, sums}));
  };
  std::vector<bool> is_readable(shapes.size() + 2);  // from each array on
  is_readable[shapes.size()] = true;
  for (size_t at = shapes.size(); at-- > 0;) {
    is_readable[at] = starts_direction(shapes.subspan(at)) &&
                      (is_readable[at + 2] || (has_bias(at) && is_readable[at + 3]));
  }
  std::vector<Direction> directions;
  bool is_in_doubt = false;  // only where a GRU has two units, so that its arrays are all alike
  for (size_t at = 0; at < shapes.size(); at += directions.back().size()) {
    if (!starts_direction(shapes.subspan(at))) {
      fail(ErrorCode::unsupported,
           "arr_{} {} starts no LSTM, GRU or SimpleRNN layer; save the recurrent layers alone, or "
           "export a model with others to ONNX",
           at, shapes[at]);
    }
    const bool takes_bias = has_bias(at) && (is_readable[at + 3] || !is_readable[at + 2]);
    is_in_doubt = is_in_doubt || (takes_bias && is_readable[at + 2]);
    directions.push_back(shapes.subspan(at, takes_bias ? 3 : 2));
  }
  if (is_in_doubt) {
    log_message(LogLevel::warning,
                "a Keras GRU of 2 units is taken to have a bias, Keras's default; if it has none, "
                "add one of zeros [2,6] after each recurrent kernel");
  }
  return directions;
}

// The ways to group directions into layers.
class Stack {
 public:
  explicit Stack(std::vector<Direction> all) : all_(std::move(all)), ways_(all_.size() + 1) {
    ways_.back() = 1;
    for (size_t at = all_.size(); at-- > 0;) {
      for (const int count : {1, 2})
        ways_[at] = std::min(2, ways_[at] + (fits(at, count) ? ways_[at + count] : 0));
    }
  }

  // 0, 1, or 2 for several.
  int ways() const { return ways_[0]; }

  // For each layer, its directions. Where there is a choice, it takes `preferred`.
  std::vector<int> way(int preferred) const {
    std::vector<int> counts;
    for (size_t at = 0; at < all_.size(); at += counts.back())
      counts.push_back(fits(at, preferred) && ways_[at + preferred] > 0 ? preferred
                                                                        : 3 - preferred);
    return counts;
  }

  // Nothing, unless the shapes allow these directions.
  std::optional<std::vector<KerasLayer>> layers(const std::vector<int>& counts) const {
    std::vector<KerasLayer> found;
    size_t at = 0;
    for (const int count : counts) {
      if ((count != 1 && count != 2) || !fits(at, count)) return std::nullopt;
      found.push_back({all_[at].size(), count});
      at += count;
    }
    return at == all_.size() ? std::optional(found) : std::nullopt;
  }

 private:
  // Whether so many directions make a layer whose output the next one takes.
  bool fits(size_t at, int count) const {
    const size_t next = at + count;
    if (next > all_.size() || !std::ranges::equal(all_[at], all_[next - 1])) return false;
    return next == all_.size() || all_[next][0][0] == count * all_[at][1][0];
  }

  std::vector<Direction> all_;
  std::vector<int> ways_;  // from each direction on
};

// "--directions 2,1".
std::string flag_for(const std::vector<int>& counts) {
  std::string text;
  for (const int count : counts) text += fmt::format("{}{}", text.empty() ? "" : ",", count);
  return "--directions " + printable(text);
}

std::vector<int> likeliest_way(const Stack& stack) {
  std::vector<int> plain = stack.way(1);
  if (stack.ways() == 1) return plain;
  const std::vector<int> paired = stack.way(2);
  // Any three layers of one size could also end in a Bidirectional, which is far rarer.
  if (std::ranges::count(plain, 2) == 0 && paired[0] == 1) {
    log_message(LogLevel::warning,
                "the Keras layers are taken to have one direction each ({}); if the last is a "
                "Bidirectional, say so with the option directions: {}",
                flag_for(plain), flag_for(paired));
    return plain;
  }
  fail(ErrorCode::invalid_argument,
       "its arrays are ambiguous: they fit stacked layers ({}) and a Bidirectional ({}); say which "
       "with the option directions, which has 1 or 2 for each layer",
       flag_for(plain), flag_for(paired));
}

}  // namespace

std::vector<KerasLayer> find_keras_layers(const std::vector<Shape>& shapes,
                                          const std::vector<int>& directions) {
  const Stack stack(split_directions(shapes));
  if (stack.ways() == 0) {
    fail(
        ErrorCode::unsupported,
        "its layers are no stack in which each takes the output of the one before, with the halves "
        "of a Bidirectional alike and concatenated; export the model to ONNX");
  }
  const auto layers = stack.layers(directions.empty() ? likeliest_way(stack) : directions);
  if (!layers) {
    fail(ErrorCode::invalid_argument, "its arrays don't fit {}; they fit {}", flag_for(directions),
         flag_for(stack.way(1)));
  }
  return *layers;
}

}  // namespace nestrnn::internal
