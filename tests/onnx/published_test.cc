// Streams of published models match what ONNX Runtime computed, frame by frame.
#include "support/published.h"

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "support/dice.h"
#include "support/files.h"

namespace nestrnn::test {
namespace {

constexpr StreamId kStreams = 20;  // and one fork

// Plays one recording to many streams, each of which is at a frame of its own.
class Playback {
 public:
  Playback(const Case& published, const Model& model, const Arrays& frames)
      : case_(published),
        model_(model),
        frames_(frames),
        length_(frames.begin()->second.shape(0)),
        table_(model, {.capacity = kStreams + 1}) {}

  void run() {
    for (StreamId round = 0; !::testing::Test::HasFailure(); ++round) {
      SCOPED_TRACE("round " + std::to_string(round));
      if (round < kStreams) {
        table_.open(round);
        ages_[round] = 0;
      }
      if (round == 14) fork();
      if (round == 22) move_to_new_table();
      const std::vector<StreamId> ids = draw_batch();
      if (ids.empty() && round >= kStreams) break;
      if (ids.empty()) continue;
      if (round % 10 == 5) fail_calls(ids);
      step(ids);
    }
    check_state();
  }

 private:
  // Some of the streams that have frames left, in any order.
  std::vector<StreamId> draw_batch() {
    std::vector<StreamId> ids;
    for (const int64_t id : dice_.permutation(kStreams + 1)) {
      if (ages_.contains(id) && ages_[id] < length_) ids.push_back(id);
    }
    if (!ids.empty() && dice_.chance(0.8)) ids.resize(dice_.between(1, std::ssize(ids)));
    return ids;
  }

  // [steps, streams, ...]: the next frames of each stream, with the last one as padding.
  Tensor next_frames(const std::string& name, const std::vector<StreamId>& ids, int64_t steps) {
    std::vector<int64_t> indices;
    for (int64_t t = 0; t < steps; ++t) {
      for (const StreamId id : ids) indices.push_back(std::min(ages_[id] + t, length_ - 1));
    }
    return gather(frames_.at(name), Tensor::of<int64_t>(indices, {steps, std::ssize(ids)}));
  }

  Tensors next_inputs(const std::vector<StreamId>& ids, int64_t steps) {
    Arrays inputs;
    for (const std::string& name : model_.input_names())
      inputs[name] = next_frames(name, ids, steps);
    return as_nest(inputs);
  }

  void expect_close(const Tensor& got, const Tensor& want, const std::string& name, StreamId id) {
    ASSERT_EQ(spec_of(got), spec_of(want)) << name;
    EXPECT_LE(
        reduce_max(abs(cast(got, DType::float64) - cast(want, DType::float64))).item<double>(),
        case_.tolerance)
        << name << " of stream " << id << ", at frame " << ages_[id];
  }

  void step(const std::vector<StreamId>& ids) {
    const int64_t steps = dice_.one_of({1, 1, 2, 3});
    std::vector<int64_t> lengths;
    lengths.reserve(ids.size());
    for (const StreamId id : ids)
      lengths.push_back(std::min(dice_.between(1, steps), length_ - ages_[id]));
    const Tensors outputs =
        table_.step(ids, next_inputs(ids, steps), Tensor::of<int64_t>(lengths, {std::ssize(ids)}));
    for (size_t row = 0; row < ids.size(); ++row) {
      int64_t& age = ages_[ids[row]];
      for (const std::string& name : model_.output_names()) {
        expect_close(slice(unstack(outputs[name], 1)[row], 0, 0, lengths[row]),
                     slice(frames_.at(name), 0, age, age + lengths[row]), name, ids[row]);
      }
      age += lengths[row];
    }
  }

  // One call has an output buffer of the wrong shape, and the other an id that is not open.
  void fail_calls(std::vector<StreamId> ids) {
    const Tensors inputs = next_inputs(ids, 2);
    float memory = 0;
    Arrays buffers;
    for (const std::string& name : model_.output_names()) buffers[name] = Tensor();
    buffers.begin()->second = Tensor::borrow(&memory, {1});
    Tensors too_small = as_nest(buffers);
    EXPECT_THROW(table_.step_into(too_small, ids, inputs), Error);
    ids.back() = 999;
    EXPECT_TRUE(throws([&] { table_.step(ids, inputs); }, "999", ErrorCode::not_found));
  }

  void fork() {
    table_.fork(1, kStreams);
    ages_[kStreams] = ages_[1];
  }

  void move_to_new_table() {
    check_state();
    const std::string bytes = to_safetensors(table_.export_state());
    table_ = Streams(model_, {.capacity = 2 * kStreams, .session = {.threads = 2}});
    EXPECT_EQ(table_.import_state(from_safetensors(bytes)).size(), ages_.size());
  }

  // An export holds the model's own state, however the table stores it.
  void check_state() {
    for (const auto& [id, age] : ages_) {
      const Arrays exported = table_.export_state(std::vector{id}).arrays;
      for (const auto& [input, output] : case_.state) {
        if (age > 0 && frames_.contains(output))
          expect_close(exported.at(input), slice(frames_.at(output), 0, age - 1, age), input, id);
      }
    }
  }

  const Case& case_;
  Model model_;
  const Arrays& frames_;
  int64_t length_;
  Streams table_;
  Dice dice_{1};
  std::map<StreamId, int64_t> ages_;  // in frames
};

std::optional<Model> load_if_supported(const Case& published, const Arrays& bound_inputs) {
  std::optional<Model> named;
  try {
    named.emplace(
        Model::load(published.model, {.state = published.state, .bound_inputs = bound_inputs}));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return std::nullopt;
  }
  EXPECT_EQ(named->uncarried(), std::vector<std::string>());
  // The fingerprint holds the pairs, and whether anything more is carried.
  const Model found =
      Model::load(published.model, {.bound_inputs = bound_inputs, .auto_state = true});
  EXPECT_EQ(found.fingerprint(), named->fingerprint()) << "auto_state finds other state";
  return named;
}

TEST(PublishedModels, MatchTheirRecordedStreamsInAnyBatch) {
  const char* folders = std::getenv("NESTRNN_PUBLISHED");
  if (folders == nullptr) GTEST_SKIP() << "set NESTRNN_PUBLISHED to folders of model cases";
  int played = 0;
  for (const Case& published : cases_under(folders)) {
    const Arrays frames = read_arrays(published.folder / "stream.npz").arrays;
    std::vector<Arrays> bindings(1);
    if (frames.contains("sr")) bindings.push_back({{"sr", unstack(frames.at("sr"))[0]}});
    for (const Arrays& bound : bindings) {
      const std::string name = published.folder.string() + (bound.empty() ? "" : ", sr bound");
      SCOPED_TRACE(name);
      const std::optional<Model> model = load_if_supported(published, bound);
      std::cout << name << (model ? "" : ": not supported") << '\n';
      if (!model) continue;
      ASSERT_NO_THROW(Playback(published, *model, frames).run());
      ASSERT_FALSE(HasFailure());
      ++played;
    }
  }
  EXPECT_GT(played, 0) << "no case in " << folders << " could be run";
}

TEST(PublishedModels, SileroTakesPlainFramesWithContext) {
  constexpr int64_t kContext = 64;
  const char* folders = std::getenv("NESTRNN_PUBLISHED");
  const std::vector<Case> cases = cases_under(folders != nullptr ? folders : "");
  const auto silero =
      std::ranges::find(cases, "silero-vad", [](const Case& it) { return it.folder.filename(); });
  if (silero == cases.end()) GTEST_SKIP() << "NESTRNN_PUBLISHED has no case silero-vad";
  LoadOptions options{.bound_inputs = {{"sr", full({}, 16000, DType::int64)}}, .auto_state = true};
  const Cell whole = Model::load(silero->model, options).cell();
  options.context = {{"input", kContext}};
  const Cell plain = Model::load(silero->model, options).cell();

  // [frames, 1, 1, samples]
  const Tensor recorded =
      expand_dims(read_arrays(silero->folder / "stream.npz").arrays.at("input"), 1);
  const Tensor frames = slice(recorded, 3, kContext, kContext + 512);
  const Tensor tails = slice(slice(frames, 3, 512 - kContext, 512), 0, 0, frames.shape(0) - 1);
  const Tensor before = concat({zeros({1, 1, 1, kContext}), tails}, 0);
  EXPECT_TRUE(same(dynamic_rnn(plain, dict({{"input", frames}})).outputs,
                   dynamic_rnn(whole, dict({{"input", concat({before, frames}, 3)}})).outputs));
}

}  // namespace
}  // namespace nestrnn::test
