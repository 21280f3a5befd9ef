// Words in, pronunciations out. The model itself is demo/pronouncer.cc.
#include <chrono>
#include <iostream>

#include "commands.h"
#include "data.h"
#include "demo/pronouncer.h"
#include "demo/spelling.h"
#include "demo/trace.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

using Clock = std::chrono::steady_clock;

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// A word that `spelling_of` accepted is UTF-8, with no quotes or control characters to escape.
void print_json(const std::string& word, const std::vector<demo::Pronunciation>& found) {
  std::vector<std::string> items;
  items.reserve(found.size());
  for (const auto& [phonemes, score] : found) {
    items.push_back(fmt::format(R"({{"phonemes": ["{}"], "score": {}}})",
                                fmt::join(phonemes, R"(", ")"), score));
  }
  fmt::print("{{\"word\": \"{}\", \"pronunciations\": [{}]}}\n", word, fmt::join(items, ", "));
}

void print_text(std::string word, const std::vector<demo::Pronunciation>& found) {
  for (const auto& [phonemes, score] : found)
    fmt::print("{:<14} {:6.2f}  {}\n", std::exchange(word, ""), score, fmt::join(phonemes, " "));
}

class Demo {
 public:
  explicit Demo(const DemoArguments& arguments)
      : arguments_(arguments),
        pronouncer_(from_safetensors(demo::trained_weights()), arguments.device,
                    arguments.precision) {}

  void add(std::string_view line) {
    for (const std::string& word : demo::words_in(line)) {
      try {
        spellings_.push_back(demo::spelling_of(word, pronouncer_.letters()));
        words_.push_back(word);
      } catch (const Error& error) {
        skip(word, error.what());
      }
      if (std::ssize(words_) == arguments_.batch_size) flush();
    }
  }

  void flush() {
    if (words_.empty()) return;
    demo::Trace trace(spellings_, pronouncer_.phonemes());
    const auto start = Clock::now();
    const demo::Pronouncer::Observer print = [&](const BeamStep& step) { trace.print(step); };
    const auto [found, state] =
        pronouncer_(spellings_, arguments_.beam, arguments_.trace ? print : nullptr);
    state_ = state;
    milliseconds_ += milliseconds_since(start);
    for (size_t i = 0; i < words_.size(); ++i) {
      if (found[i].empty()) {
        skip(words_[i], "the model came to no end");
        continue;
      }
      arguments_.json ? print_json(words_[i], found[i]) : print_text(words_[i], found[i]);
      ++answered_;
    }
    std::fflush(stdout);
    words_.clear();
    spellings_.clear();
  }

  void finish() {
    flush();
    if (answered_ > 0 && !arguments_.json) {
      fmt::print("\nThe decoder's state, with a row for each beam of each word:\n{}\n",
                 to_tree(state_));
      fmt::print("{} word{} in {:.1f} ms ({})\n", answered_, answered_ == 1 ? "" : "s",
                 milliseconds_,
                 arguments_.device.is_cpu() ? instruction_set() : to_string(arguments_.device));
    }
    std::fflush(stdout);
    if (skipped_ > 0)
      refuse(fmt::format("{} of {} words had no answer", skipped_, skipped_ + answered_));
  }

 private:
  void skip(const std::string& word, std::string_view reason) {
    fmt::print(stderr, "nestrnn: can't pronounce '{}': {}\n", escaped(word), reason);
    ++skipped_;
  }

  const DemoArguments& arguments_;
  demo::Pronouncer pronouncer_;
  std::vector<std::string> words_;
  std::vector<std::string> spellings_;
  Nest<TensorSpec> state_;
  int64_t answered_ = 0;
  int64_t skipped_ = 0;
  double milliseconds_ = 0;
};

}  // namespace

void demo_command(const DemoArguments& arguments) {
  Demo demo(arguments);
  if (arguments.words.empty()) demo.add("knight zeitgeist frabjous");
  for (const std::string& word : arguments.words) {
    if (word != "-") {
      demo.add(word);
      continue;
    }
    std::ios::sync_with_stdio(false);  // so that the stream knows how much input is ready
    for (std::string line; std::getline(std::cin, line);) {
      demo.add(line);
      if (std::cin.rdbuf()->in_avail() <= 0) demo.flush();  // someone may be waiting for the answer
    }
  }
  demo.finish();
}

}  // namespace nestrnn::cli
