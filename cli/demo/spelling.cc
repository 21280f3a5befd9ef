#include "spelling.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <span>

#include <fmt/format.h>
#include <utf8proc.h>

#include "../data.h"

namespace nestrnn::demo {
namespace {

using cli::refuse;

constexpr size_t kMaxLetters = 64;
constexpr std::string_view kSpaces = " \t\r\n\f\v";
constexpr std::string_view kPunctuation = ",;:!?\"()";

using Replacement = std::pair<std::string_view, std::string_view>;

// Latin letters that Unicode does not decompose.
constexpr auto kPlainForms = std::to_array<Replacement>({{"æ", "ae"},
                                                         {"œ", "oe"},
                                                         {"ø", "o"},
                                                         {"ł", "l"},
                                                         {"đ", "d"},
                                                         {"ð", "th"},
                                                         {"þ", "th"},
                                                         {"ħ", "h"},
                                                         {"ı", "i"}});

// A byte-order mark, a no-break space, and curly quotes.
constexpr auto kLineReplacements =
    std::to_array<Replacement>({{"\uFEFF", ""}, {"\u00A0", " "}, {"“", "\""}, {"”", "\""}});

std::string replaced(std::string text, std::span<const Replacement> replacements) {
  for (const auto& [from, to] : replacements) {
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos;)
      text.replace(at, from.size(), to);
  }
  return text;
}

// Folds case and strips accents. UTF8PROC_LUMP turns each kind of apostrophe and dash into ASCII's.
std::string folded(const std::string& word) {
  constexpr int kOptions = UTF8PROC_CASEFOLD | UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT |
                           UTF8PROC_STRIPMARK | UTF8PROC_LUMP | UTF8PROC_IGNORE;
  utf8proc_uint8_t* text = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(word.data()), std::ssize(word), &text,
                   static_cast<utf8proc_option_t>(kOptions));
  const std::unique_ptr<void, decltype(&std::free)> owner(text, std::free);
  if (size < 0) refuse("it is not UTF-8");
  return replaced({text, text + size}, kPlainForms);
}

}  // namespace

std::vector<std::string> words_in(std::string_view line) {
  const std::string text = replaced(std::string(line), kLineReplacements);
  std::vector<std::string> words;
  size_t end = 0;
  for (size_t begin = 0; (begin = text.find_first_not_of(kSpaces, end)) != std::string::npos;) {
    end = text.find_first_of(kSpaces, begin);
    std::string word = text.substr(begin, end - begin);
    if (const size_t first = word.find_first_not_of(kPunctuation); first != std::string::npos)
      word = word.substr(first, word.find_last_not_of(kPunctuation) + 1 - first);
    words.push_back(std::move(word));
  }
  return words;
}

std::string spelling_of(const std::string& word, std::string_view letters) {
  std::string spelling = folded(word);
  if (spelling.find_first_not_of(letters) != std::string::npos)
    refuse("the model reads only Latin letters, apostrophes, hyphens and full stops");
  if (std::ranges::none_of(spelling, [](char letter) { return letter >= 'a'; }))
    refuse("it has no letters");
  if (spelling.size() > kMaxLetters)
    refuse(fmt::format("it has {} letters, and the model takes {}", spelling.size(), kMaxLetters));
  return spelling;
}

}  // namespace nestrnn::demo
