#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nestrnn::demo {

/// The words in a line of UTF-8, without a byte-order mark or the punctuation around them.
std::vector<std::string> words_in(std::string_view line);

/// A word in the model's letters: lower case, with no accents. Throws an Error that says why, if
/// the word has no such spelling.
std::string spelling_of(const std::string& word, std::string_view letters);

}  // namespace nestrnn::demo
