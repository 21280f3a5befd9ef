#include "pronouncer.h"

#include <iterator>
#include <sstream>

namespace nestrnn::demo {
namespace {

constexpr int64_t kBoundary = 0;  // the token that both starts and ends a pronunciation
constexpr int64_t kMaxPhonemes = 128;

std::vector<std::string> split_at_spaces(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

}  // namespace

// Makes layers from a PyTorch state_dict.
class Pronouncer::Weights {
 public:
  Weights(const Arrays& arrays, Device device, Precision precision)
      : arrays_(arrays), device_(device), precision_(precision) {}

  Tensor operator[](const std::string& name) const {
    return cast(arrays_.at(name), DType::float32).to(device_);
  }

  Linear linear(const std::string& name) const {
    return Linear((*this)[name + ".weight"], (*this)[name + ".bias"], {precision_});
  }

  Cell lstm(const std::string& name, const std::string& suffix = "") const {
    const auto part = [&](const char* role) { return (*this)[name + role + suffix]; };
    return lstm_cell({part(".weight_ih"), part(".weight_hh"), part(".bias_ih"), part(".bias_hh")},
                     {.precision = precision_});
  }

  Cell bidirectional_lstm(const std::string& name, const std::string& layer) const {
    return bidirectional_cell(lstm(name, layer), lstm(name, layer + "_reverse"));
  }

 private:
  const Arrays& arrays_;
  Device device_;
  Precision precision_;
};

Pronouncer::Pronouncer(const ArrayFile& file, Device device, Precision precision)
    : Pronouncer(file, Weights(file.arrays, device, precision)) {}

Pronouncer::Pronouncer(const ArrayFile& file, const Weights& weights)
    : letters_(file.metadata.at("letters")),
      phonemes_(split_at_spaces(file.metadata.at("phonemes"))),
      embed_letter_(weights["letters.weight"]),
      encoder_(stack_cells({weights.bidirectional_lstm("encoder", "_l0"),
                            weights.bidirectional_lstm("encoder", "_l1")})),
      // [layers * directions, c and h, 1, units], which is the order of the state's leaves.
      encoder_start_(pack_sequence_as(encoder_.spec().state,
                                      unstack(reshape(weights["initial"], {8, 1, -1})))),
      bridge_(weights.linear("bridge")),
      embed_phoneme_(weights["phonemes.weight"]),
      decoder_(weights.lstm("decoder")),
      keys_(weights.linear("keys")),
      attention_(weights.linear("attention")),
      logits_(weights.linear("logits")) {}

Pronouncer::Answers Pronouncer::operator()(const std::vector<std::string>& words,
                                           int64_t beam_width, const Observer& observer) const {
  const int64_t batch = std::ssize(words);
  const Device device = logits_.bias().device();

  // Read each word in both directions, from the learned initial state.
  const auto [letters, lengths] = spell(words);
  const auto [memory, read] = dynamic_rnn(
      encoder_, embed_letter_(letters.leaf().to(device)),
      {.lengths = lengths, .initial_state = encoder_start_(batch), .time_major = false});

  // The decoder takes a phoneme, looks at the letters, and rates each phoneme that may follow.
  const Cell attend = attention_cell(decoder_, memory,
                                     {.memory_lengths = lengths,
                                      .memory_layer = keys_,
                                      .attention_layer = attention_,
                                      .attention_activation = Activation::tanh()});
  const Cell decoder = stack_cells({embed_phoneme_, attend, logits_});

  // Its LSTM starts from where the encoder's top layer ended.
  auto start = from_nest<AttentionState>(zero_state(attend, batch, device));
  start.cell_state = dense_bridge(tuple(read[1]["fw"]["h"], read[1]["bw"]["h"]),
                                  decoder_.spec().state, bridge_, Activation::tanh());

  const auto observe_attention = [&](BeamStep step) {
    step.state = step.state[1];
    observer(step);
  };
  const Decoded decoded =
      beam_search(decoder, tuple(tuple<Tensor>(), to_nest(start), tuple<Tensor>()),
                  {.start_token = kBoundary,
                   .end_token = kBoundary,
                   .max_length = kMaxPhonemes,
                   .beam_width = beam_width,
                   .n_best = beam_width,
                   .observer = observer ? Observer(observe_attention) : nullptr});
  const auto for_each_beam = [&](const TensorSpec& spec) {
    return TensorSpec(spec.shape().without_axis(0).with_axis(0, batch * beam_width), spec.dtype());
  };
  return {read_out(decoded), map_structure(for_each_beam, attend.spec().state)};
}

PaddedBatch Pronouncer::spell(const std::vector<std::string>& words) const {
  std::vector<Nest<Tensor>> spellings;
  for (const std::string& word : words) {
    std::vector<int64_t> ids;
    for (const char letter : word) ids.push_back(static_cast<int64_t>(letters_.find(letter)));
    spellings.emplace_back(Tensor::of<int64_t>(ids, {std::ssize(ids)}));
  }
  return *padded_batch(spellings, std::ssize(words)).begin();
}

std::vector<std::vector<Pronunciation>> Pronouncer::read_out(const Decoded& decoded) const {
  const std::vector<int64_t> ids = decoded.ids.to_vector<int64_t>();  // [words, beams, steps]
  const std::vector<int64_t> lengths = decoded.lengths.to_vector<int64_t>();
  const std::vector<float> scores = decoded.scores.to_vector<float>();
  const std::vector<bool> finished = decoded.finished.to_vector<bool>();
  std::vector<std::vector<Pronunciation>> all(decoded.ids.shape(0));
  for (size_t i = 0; i < scores.size(); ++i) {
    if (!finished[i] || lengths[i] == 0) continue;
    Pronunciation found{{}, scores[i]};
    for (const int64_t id : std::span(ids).subspan(i * decoded.ids.shape(2), lengths[i]))
      found.phonemes.push_back(phonemes_[id]);
    all[i / decoded.ids.shape(1)].push_back(std::move(found));
  }
  return all;
}

}  // namespace nestrnn::demo
