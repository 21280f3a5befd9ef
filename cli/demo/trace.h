#pragma once

#include <string>
#include <vector>

#include "pronouncer.h"

namespace nestrnn::demo {

/// Prints each step of one batch's search: the words that have finished, and for the others the
/// beams that were kept, with the letters that each attended to.
class Trace {
 public:
  Trace(std::vector<std::string> words, const std::vector<std::string>& phonemes);

  void print(const BeamStep& step);

 private:
  std::string heat_map(const std::string& word, const float* weights) const;

  std::vector<std::string> words_;
  const std::vector<std::string>& phonemes_;
  std::vector<bool> finished_;
  std::vector<std::string> prefixes_;  // each beam's phonemes so far
  bool in_colour_;
};

}  // namespace nestrnn::demo
