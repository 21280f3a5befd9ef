#pragma once

#include <functional>
#include <string>
#include <vector>

#include "nestrnn/nestrnn.h"

namespace nestrnn::demo {

/// The decoder's state, as `attention_cell` lays it out.
struct AttentionState {
  Nest<Tensor> cell_state;
  Tensor attention;
  Tensor alignments;  // [rows, letters]
  NESTRNN_FIELDS(AttentionState, cell_state, attention, alignments)
};

struct Pronunciation {
  std::vector<std::string> phonemes;
  float score;  // its log-probability
};

/// Turns spelling into phonemes, with an encoder over the letters and a decoder that attends to it.
class Pronouncer {
 public:
  using Observer = std::function<void(const BeamStep&)>;

  /// Loads the file that training/train.py saves.
  Pronouncer(const ArrayFile& file, Device device, Precision precision);

  /// The letters that it can read, and the phoneme that each id stands for.
  const std::string& letters() const { return letters_; }
  const std::vector<std::string>& phonemes() const { return phonemes_; }

  struct Answers {
    std::vector<std::vector<Pronunciation>> pronunciations;  // of each word, the best first
    Nest<TensorSpec> state;  // the decoder's at the start, with a row for each beam
  };

  /// Up to `beam_width` pronunciations of each word. With an observer, finished words stay in the
  /// batch.
  Answers operator()(const std::vector<std::string>& words, int64_t beam_width,
                     const Observer& observer = {}) const;

 private:
  class Weights;

  Pronouncer(const ArrayFile& file, const Weights& weights);

  PaddedBatch spell(const std::vector<std::string>& words) const;
  std::vector<std::vector<Pronunciation>> read_out(const Decoded& decoded) const;

  std::string letters_;
  std::vector<std::string> phonemes_;
  Embedding embed_letter_;
  Cell encoder_;
  TrainableInitialState encoder_start_;
  Linear bridge_;
  Embedding embed_phoneme_;
  Cell decoder_;
  Linear keys_;
  Linear attention_;
  Linear logits_;
};

/// pronouncer.safetensors, which is built into the program.
std::string_view trained_weights();

}  // namespace nestrnn::demo
