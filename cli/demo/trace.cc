#include "trace.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

namespace nestrnn::demo {
namespace {

// From no attention to all of it.
constexpr std::string_view kShades = ".:+*#";
constexpr std::array kBackgrounds{236, 58, 100, 178, 226};  // in the 256-colour palette

bool terminal_takes_colour() {
  const auto variable = [](const char* name) -> std::string_view {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
  };
  return ::isatty(STDOUT_FILENO) == 1 && variable("NO_COLOR").empty() && variable("TERM") != "dumb";
}

}  // namespace

Trace::Trace(std::vector<std::string> words, const std::vector<std::string>& phonemes)
    : words_(std::move(words)),
      phonemes_(phonemes),
      finished_(words_.size()),
      in_colour_(terminal_takes_colour()) {}

std::string Trace::heat_map(const std::string& word, const float* weights) const {
  std::string text;
  for (const char letter : word) {
    const auto level = static_cast<size_t>(std::lround(std::sqrt(*weights++) * 4));
    if (in_colour_) {
      text += fmt::format("\x1b[48;5;{};38;5;{}m{}", kBackgrounds.at(level), level > 2 ? 16 : 252,
                          letter);
    } else {
      text += kShades.at(level);
    }
  }
  return in_colour_ ? text + "\x1b[0m" : text;
}

void Trace::print(const BeamStep& step) {
  const size_t width = step.ids.shape(1);
  const std::vector<int64_t> ids = step.ids.to_vector<int64_t>();
  const std::vector<int64_t> parents = step.parents.to_vector<int64_t>();
  const std::vector<float> scores = step.scores.to_vector<float>();
  const std::vector<bool> ended = step.finished.to_vector<bool>();
  const Tensor alignments = from_nest<AttentionState>(step.state).alignments;
  const std::vector<float> weights = alignments.to_vector<float>();
  prefixes_.resize(ids.size());
  const std::vector<std::string> before = prefixes_;

  std::vector<std::string> done;
  fmt::print("step {}\n", step.time);
  for (size_t word = 0; word < words_.size(); ++word) {
    const std::string& letters = words_[word];
    if (!finished_[word]) fmt::print("  {}\n", letters);
    bool all_ended = true;
    for (size_t row = word * width; row < (word + 1) * width && !finished_[word]; ++row) {
      const std::string& parent = before[(word * width) + parents[row]];
      const bool had_ended = parent.ends_with(phonemes_[0]);
      prefixes_[row] = had_ended ? parent : parent + ' ' + phonemes_[ids[row]];
      all_ended = all_ended && ended[row];
      if (std::isinf(scores[row])) continue;
      fmt::print("  {}  beam {} from {} {:7.2f} {}\n",
                 had_ended ? std::string(letters.size(), ' ')
                           : heat_map(letters, &weights[row * alignments.shape(1)]),
                 (row % width) + 1, parents[row] + 1, scores[row], prefixes_[row]);
    }
    finished_[word] = all_ended;
    if (all_ended) done.push_back(letters);
  }
  if (!done.empty()) fmt::print("  finished: {}\n", fmt::join(done, ", "));
  fmt::print("\n");
}

}  // namespace nestrnn::demo
