#include <dlpack/dlpack.h>

#include "serve/c_handles.h"
#include "serve/streaming.h"

namespace nestrnn::test {
namespace {

TEST_F(CApi, DescribesAModel) {
  nestrnn_model_info info{};
  EXPECT_TRUE(
      gives(nestrnn_model_describe(model_.get, &info), NESTRNN_INVALID_ARGUMENT, "struct_size"));
  info.struct_size = sizeof(info);
  ASSERT_TRUE(ok(nestrnn_model_describe(model_.get, &info)));
  EXPECT_EQ(info.fingerprint, Model::load(file_).fingerprint());
  EXPECT_EQ(info.state_count, 2);
  nestrnn_leaf_info leaf{};
  leaf.struct_size = sizeof(leaf);
  ASSERT_TRUE(ok(nestrnn_model_leaf(model_.get, NESTRNN_STATE, 1, &leaf)));
  EXPECT_STREQ(leaf.name, "state/1/h");
  EXPECT_EQ(Shape(std::span(leaf.shape, leaf.rank)), (Shape{-1, 5}));
  EXPECT_TRUE(
      gives(nestrnn_model_leaf(model_.get, NESTRNN_STATE, 2, &leaf), NESTRNN_INVALID_ARGUMENT));
  EXPECT_EQ(nestrnn_version(), version());
}

TEST_F(CApi, CarriesStateInItsOwnTensorsAndInOurs) {
  CSession session;
  ASSERT_TRUE(ok(nestrnn_session_create(model_.get, nullptr, &session.get)));
  const Tensor ours = zeros({2, 5});
  CTensor borrowed;
  lend(ours, borrowed);
  std::array<nestrnn_tensor*, 2> state{nullptr, borrowed.get};
  RnnResult expected;
  for (int i = 0; i < 4; ++i) {
    expected = dynamic_rnn(Model::load(file_).cell(), x_, {.initial_state = expected.state});
    ASSERT_TRUE(ok(nestrnn_session_run(session.get, &call_, state.data(), 2)));
    EXPECT_TRUE(same({floats_in(output_.get), tuple(floats_in(state[0]), ours)}, expected));

    nestrnn_call bad = call_;
    bad.lengths = input_.get;
    EXPECT_TRUE(gives(nestrnn_session_run(session.get, &bad, state.data(), 2),
                      NESTRNN_INVALID_ARGUMENT, "lengths"));
    EXPECT_TRUE(same({floats_in(output_.get), tuple(floats_in(state[0]), ours)}, expected));
  }
  nestrnn_tensor_free(state[0]);
  state = {output_.get, nullptr};
  EXPECT_TRUE(gives(nestrnn_session_run(session.get, &call_, state.data(), 2),
                    NESTRNN_INVALID_ARGUMENT, "two results"));
  EXPECT_EQ(state[1], nullptr);
}

TEST_F(CApi, RefusesNullsAndOptionsThatItDoesNotKnow) {
  CModel model;
  EXPECT_TRUE(
      gives(nestrnn_model_load(nullptr, nullptr, &model.get), NESTRNN_INVALID_ARGUMENT, "path"));
  EXPECT_TRUE(gives(nestrnn_model_load("missing", nullptr, &model.get), NESTRNN_IO, "missing"));
  EXPECT_TRUE(gives(nestrnn_streams_open(nullptr, 1), NESTRNN_INVALID_ARGUMENT, "streams"));
  struct {
    nestrnn_load_options known;
    int64_t later;
  } options{};
  options.known.struct_size = sizeof(options);
  options.later = 1;
  EXPECT_TRUE(
      gives(nestrnn_model_load(file_.c_str(), &options.known, &model.get), NESTRNN_UNSUPPORTED));
  EXPECT_EQ(model.get, nullptr);
  options.later = 0;
  EXPECT_TRUE(ok(nestrnn_model_load(file_.c_str(), &options.known, &model.get)));
}

TEST_F(CApi, LogsToACallback) {
  std::string log;
  const auto add = [](void* to, int32_t, const char* text) {
    *static_cast<std::string*>(to) += text;
  };
  ASSERT_TRUE(ok(nestrnn_set_log_callback(add, &log, NESTRNN_LOG_INFO)));
  Model::load(file_);
  ASSERT_TRUE(ok(nestrnn_set_log_callback(nullptr, nullptr, NESTRNN_LOG_INFO)));
  EXPECT_NE(log.find("GRU, 2 layers"), std::string::npos) << log;
}

TEST_F(CApi, AnswersChunksThroughTheBatcher) {
  CStreams streams;
  CBatcher batcher;
  ASSERT_TRUE(ok(nestrnn_streams_create(model_.get, nullptr, &streams.get)));
  ASSERT_TRUE(ok(nestrnn_batcher_create(streams.get, nullptr, &batcher.get)));
  const Tensor x = Weights()({4, 3});
  CTensor input;
  lend(x, input);
  std::vector<std::pair<int32_t, Tensor>> answers;
  const auto keep = [](void* to, const nestrnn_answer* answer) {
    EXPECT_EQ(answer->stream, 9);
    static_cast<decltype(answers)*>(to)->emplace_back(
        nestrnn_status_code(answer->status),
        answer->output_count > 0 ? floats_in(answer->outputs[0]) : Tensor());
  };
  for (const int32_t starts : {0, 1}) {
    const nestrnn_chunk chunk{sizeof(chunk), 9, &input.get, 1, starts, 0};
    ASSERT_TRUE(ok(nestrnn_batcher_submit(batcher.get, &chunk, keep, &answers)));
  }
  ASSERT_TRUE(ok(nestrnn_batcher_shutdown(batcher.get)));
  ASSERT_EQ(answers.size(), 2);
  EXPECT_EQ(answers[0].first, NESTRNN_NOT_FOUND);
  EXPECT_TRUE(same(answers[1].second, run_alone(Model::load(file_), x)));

  nestrnn_batcher_counters counters{};
  counters.struct_size = sizeof(counters);
  ASSERT_TRUE(ok(nestrnn_batcher_get_counters(batcher.get, &counters)));
  EXPECT_EQ(counters.succeeded + (10 * counters.failed), 11);
  int64_t count = 0;
  ASSERT_TRUE(ok(nestrnn_streams_fork(streams.get, 9, 10)));
  uint64_t oldest = 0;
  ASSERT_TRUE(ok(nestrnn_streams_list(streams.get, &oldest, 1, &count)));
  EXPECT_EQ(std::pair(oldest, count), std::pair(uint64_t{9}, int64_t{2}));
  ASSERT_TRUE(ok(nestrnn_streams_expire(streams.get, 0, &count)));
  EXPECT_EQ(count, 2);
}

TEST(DLPack, SharesStridedMemoryAndCallsTheDeleterOnce) {
  std::array<float, 7> values{9, 0, 1, 2, 3, 4, 5};
  std::array<int64_t, 2> shape{3, 2};
  std::array<int64_t, 2> strides{1, 3};
  int deleted = 0;
  DLManagedTensor theirs{
      {values.data(), {kDLCPU, 0}, 2, {kDLUInt, 32, 1}, shape.data(), strides.data(), 4},
      &deleted,
      [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  DLManagedTensor* again = nullptr;
  {
    CTensor tensor;
    EXPECT_TRUE(gives(nestrnn_tensor_from_dlpack(&theirs, &tensor.get), NESTRNN_UNSUPPORTED));
    theirs.dl_tensor.dtype.code = kDLFloat;
    ASSERT_TRUE(ok(nestrnn_tensor_from_dlpack(&theirs, &tensor.get)));
    CTensor copy;
    ASSERT_TRUE(ok(nestrnn_tensor_copy(tensor.get, NESTRNN_CPU, &copy.get)));
    EXPECT_TRUE(same(floats_in(copy.get), transpose(counting({2, 3}))));
    ASSERT_TRUE(ok(nestrnn_tensor_to_dlpack(tensor.get, &again)));
  }
  EXPECT_EQ(again->dl_tensor.data, &values[1]);
  EXPECT_EQ(again->dl_tensor.strides[1], 3);
  EXPECT_EQ(deleted, 0);
  again->deleter(again);
  EXPECT_EQ(deleted, 1);
}

TEST(DLPack, HasBoolAsTypeCode6) {
  bool flag = true;
  CTensor tensor;
  CTensor back;
  DLManagedTensor* managed = nullptr;
  ASSERT_TRUE(ok(nestrnn_tensor_borrow(&flag, NESTRNN_BOOL, nullptr, 0, NESTRNN_CPU, &tensor.get)));
  ASSERT_TRUE(ok(nestrnn_tensor_to_dlpack(tensor.get, &managed)));
  EXPECT_EQ(managed->dl_tensor.dtype.code, 6);
  EXPECT_EQ(managed->dl_tensor.dtype.bits, 8);
  EXPECT_TRUE(ok(nestrnn_tensor_from_dlpack(managed, &back.get)));
}

}  // namespace
}  // namespace nestrnn::test
