#include "io/src/onnx/port_names.h"

#include <algorithm>
#include <vector>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {
namespace {

// In these lists, each word has a space on both sides.
constexpr std::string_view kMarkerWords =
    " final in init initial input inputs n new next old out output outputs past present prev "
    "previous updated ";
constexpr std::string_view kStateWords =
    " buf buffer c cache cached caches carry cell cx h hidden history hx mem memory past prev "
    "previous state states ";
constexpr std::string_view kSignalWords =
    " audio chunk far farend feat feats feature features frame frames imag image len length "
    "lengths "
    "lens lpb mag magnitude mask mel mic mix mixture near nearend noisy obs pcm phase real ref "
    "samples sig signal spec spectrogram spectrum speech stft tokens wav wave waveform x ";

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }
bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }

// Words and numbers, in lower case.
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  char before = '_';
  const auto is_kept = [](char c) { return is_digit(c) || is_upper(c) || is_lower(c); };
  for (const char letter : name) {
    if (is_kept(letter)) {
      if (!is_kept(before) || is_digit(before) != is_digit(letter) ||
          (is_lower(before) && is_upper(letter)))
        words.emplace_back();
      words.back() += is_upper(letter) ? static_cast<char>(letter - 'A' + 'a') : letter;
    }
    before = letter;
  }
  return words;
}

// Strips a marker that has no separator before it: "h" for hin, hout and hn.
std::string without_joined_marker(const std::string& word) {
  for (const std::string_view marker : {"in", "out", "n"}) {
    if (!word.ends_with(marker)) continue;
    std::string rest = word.substr(0, word.size() - marker.size());
    if (is_one_of(rest, kStateWords)) return rest;
  }
  return word;
}

}  // namespace

PortName::PortName(std::string_view name) {
  for (const std::string& spelled : words_of(name)) {
    const std::string word = without_joined_marker(spelled);
    suggests_state = suggests_state || is_one_of(word, kStateWords);
    suggests_signal = suggests_signal || is_one_of(word, kSignalWords);
    if (is_one_of(word, kMarkerWords)) continue;
    stem += word;
    loose_stem += word.substr(std::min(word.find_first_not_of('0'), word.size()));
  }
  suggests_signal = suggests_signal && !suggests_state;
  if (std::ranges::all_of(stem, is_digit)) {
    stem.clear();
    loose_stem.clear();
  }
}

}  // namespace nestrnn::internal::onnx
