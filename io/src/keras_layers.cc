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

// A GRU's bias [2, 3 * units] looks like a kernel for two features. So this works back from the
// end, to find the interpretation under which the remaining arrays can be parsed.
std::vector<Direction> split_directions(std::span<const Shape> shapes) {
  const auto has_bias = [&](size_t at) {
    const Shape& recurrent = shapes[at + 1];
    const int64_t gate_rows = recurrent[1];
    return at + 2 < shapes.size() &&
           (shapes[at + 2] == Shape{gate_rows} ||
            (gate_rows == 3 * recurrent[0] && shapes[at + 2] == Shape{2, gate_rows}));
  };
  std::vector<bool> is_readable(shapes.size() + 2);  // from each array on
  is_readable[shapes.size()] = true;
  for (size_t at = shapes.size(); at-- > 0;) {
    is_readable[at] = starts_direction(shapes.subspan(at)) &&
                      (is_readable[at + 2] || (has_bias(at) && is_readable[at + 3]));
  }
  std::vector<Direction> directions;
  bool is_ambiguous = false;  // only for a GRU of two units, whose arrays all have one shape
  for (size_t at = 0; at < shapes.size(); at += directions.back().size()) {
    if (!starts_direction(shapes.subspan(at))) {
      fail(ErrorCode::unsupported,
           "arr_{} {} starts no LSTM, GRU or SimpleRNN layer; save the recurrent layers alone, or "
           "export a model with others to ONNX",
           at, shapes[at]);
    }
    const bool takes_bias = has_bias(at) && (is_readable[at + 3] || !is_readable[at + 2]);
    is_ambiguous = is_ambiguous || (takes_bias && is_readable[at + 2]);
    directions.push_back(shapes.subspan(at, takes_bias ? 3 : 2));
  }
  if (is_ambiguous) {
    log_message(LogLevel::warning,
                "a Keras GRU of 2 units is taken to have a bias, Keras's default; if it has none, "
                "add one of zeros [2,6] after each recurrent kernel");
  }
  return directions;
}

// The ways to group directions into layers.
class Groupings {
 public:
  explicit Groupings(std::vector<Direction> all) : all_(std::move(all)), totals_(all_.size() + 1) {
    totals_.back() = 1;
    for (size_t at = all_.size(); at-- > 0;) {
      for (const int count : {1, 2})
        totals_[at] = std::min(2, totals_[at] + (fits(at, count) ? totals_[at + count] : 0));
    }
  }

  // The number of groupings: 0, 1, or 2 for several.
  int count_all() const { return totals_[0]; }

  // One grouping, as each layer's number of directions. Where there is a choice, it takes
  // `preferred`.
  std::vector<int> grouping(int preferred) const {
    std::vector<int> counts;
    for (size_t at = 0; at < all_.size(); at += counts.back())
      counts.push_back(fits(at, preferred) && totals_[at + preferred] > 0 ? preferred
                                                                          : 3 - preferred);
    return counts;
  }

  // Empty unless the shapes allow these numbers of directions.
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
  // Whether the `count` directions from `at` make a layer whose output fits the next layer's input.
  bool fits(size_t at, int count) const {
    const size_t next = at + count;
    if (next > all_.size() || !std::ranges::equal(all_[at], all_[next - 1])) return false;
    return next == all_.size() || all_[next][0][0] == count * all_[at][1][0];
  }

  std::vector<Direction> all_;
  std::vector<int> totals_;  // from each direction on
};

// "--directions 2,1".
std::string flag_for(const std::vector<int>& counts) {
  std::string text;
  for (const int count : counts) text += fmt::format("{}{}", text.empty() ? "" : ",", count);
  return "--directions " + printable(text);
}

std::vector<int> likeliest_grouping(const Groupings& groupings) {
  std::vector<int> plain = groupings.grouping(1);
  if (groupings.count_all() == 1) return plain;
  const std::vector<int> paired = groupings.grouping(2);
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
  const Groupings groupings(split_directions(shapes));
  if (groupings.count_all() == 0) {
    fail(
        ErrorCode::unsupported,
        "its layers are no stack in which each takes the output of the one before, with the halves "
        "of a Bidirectional alike and concatenated; export the model to ONNX");
  }
  const auto layers =
      groupings.layers(directions.empty() ? likeliest_grouping(groupings) : directions);
  if (!layers) {
    fail(ErrorCode::invalid_argument, "its arrays don't fit {}; they fit {}", flag_for(directions),
         flag_for(groupings.grouping(1)));
  }
  return *layers;
}

}  // namespace nestrnn::internal
