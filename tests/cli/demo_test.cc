#include <fstream>
#include <sstream>

#include <nlohmann/json.hpp>

#include "cli/program.h"

namespace nestrnn::test {
namespace {

struct Answer {
  std::string word;
  double score;
  std::string phonemes;  // each after a space
};

// What PyTorch gives for 100 held-out words, from cli/demo/training/measure.py.
std::vector<Answer> reference() {
  std::ifstream file(data_file("pronunciations.txt"));
  std::vector<Answer> answers;
  for (Answer one; file >> one.word >> one.score && std::getline(file, one.phonemes);)
    answers.push_back(one);
  return answers;
}

class Demo : public Program {
 protected:
  std::vector<Answer> answers() const {
    std::istringstream lines(bytes_of("out"));
    std::vector<Answer> all;
    for (std::string line; std::getline(lines, line);) {
      const auto object = nlohmann::json::parse(line);
      for (const auto& one : object["pronunciations"]) {
        all.push_back({object["word"], one["score"], ""});
        for (const std::string phoneme : one["phonemes"]) all.back().phonemes += ' ' + phoneme;
      }
    }
    return all;
  }

  void expect_answers(std::span<const Answer> expected, const std::string& flags) {
    std::string words;
    for (size_t i = 0; i < expected.size(); i += 4) words += expected[i].word + '\n';
    put("words", words);
    ASSERT_EQ(run("demo --json - <words " + flags), 0) << bytes_of("err");
    const std::vector<Answer> got = answers();
    ASSERT_EQ(got.size(), expected.size());
    for (size_t i = 0; i < got.size(); ++i) {
      EXPECT_EQ(got[i].word + got[i].phonemes, expected[i].word + expected[i].phonemes);
      EXPECT_NEAR(got[i].score, expected[i].score, 1e-4) << got[i].word;
    }
  }
};

TEST_F(Demo, GivesPyTorchsPhonemesAndScores) {
  const std::vector<Answer> expected = reference();
  ASSERT_EQ(expected.size(), 400);
  expect_answers(expected, "");
  expect_answers(expected, "--batch-size 1");
}

TEST_F(Demo, GivesThemOnTheEmulatedGpu) {
  const std::vector<Answer> expected = reference();
  program_ = NESTRNN_EMULATED_PROGRAM;
  expect_answers(std::span(expected).first(8), "--device cuda");
}

TEST_F(Demo, ReadsWordsAsAPersonWould) {
  ASSERT_EQ(run("demo --json --beam 1 cafe \"o'brien\" strasse lodz naive hello"), 0);
  const std::vector<Answer> plain = answers();
  put("words", "\uFEFFCAFÉ\r\n\r\n  \nO’Brien\r\nStraße Łódź\nnai\u0308ve\n“Hello,”");
  ASSERT_EQ(run("demo --json --beam 1 - <words"), 0) << bytes_of("err");
  const std::vector<Answer> fancy = answers();
  ASSERT_EQ(fancy.size(), 6);
  EXPECT_EQ(fancy[0].word, "CAFÉ");
  for (size_t i = 0; i < fancy.size(); ++i) {
    EXPECT_EQ(fancy[i].phonemes, plain.at(i).phonemes);
    EXPECT_NEAR(fancy[i].score, plain.at(i).score, 1e-5);
  }
}

TEST_F(Demo, NamesTheWordsThatItCantSpellAndAnswersTheOthers) {
  const std::string long_word(65, 'a');
  put("words", "r2d2 cat слово " + long_word + " \xff\x1b '' dog");
  EXPECT_EQ(run("demo --json --beam 1 - <words"), 1);
  for (const char* text : {"'r2d2'", "'слово'", "65 letters", "not UTF-8", "no letters", "5 of 7"})
    EXPECT_TRUE(says("err", text));
  EXPECT_FALSE(says("err", "\x1b"));
  const std::vector<Answer> got = answers();
  ASSERT_EQ(got.size(), 2);
  EXPECT_EQ(got[0].phonemes + got[1].phonemes, " K AE1 T D AO1 G");
}

TEST_F(Demo, TracesInPlainTextWhenPiped) {
  ASSERT_EQ(run("demo --trace --beam 2 cat elephant"), 0);
  for (const char* text : {"step 1\n  cat\n", "beam 2 from 1", "K AE1 T #\n", "finished: cat\n",
                           "finished: cat, elephant\n"})
    EXPECT_TRUE(says("out", text));
  EXPECT_FALSE(says("out", "\x1b"));
}

}  // namespace
}  // namespace nestrnn::test
