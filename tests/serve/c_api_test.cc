#include <dlpack/dlpack.h>

#include "serve/c_handles.h"
#include "serve/streaming.h"
#include "support/graphs.h"

#ifndef DLPACK_MAJOR_VERSION
// The layout of DLPack 1.0, which Debian 12's header predates.
struct DLManagedTensorVersioned {
  struct {
    uint32_t major;
    uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif

namespace nestrnn::test {
namespace {

Tensor run_once(const CModel& model, const nestrnn_call& call) {
  CSession session;
  EXPECT_TRUE(ok(nestrnn_session_create(model.get, nullptr, &session.get)));
  EXPECT_TRUE(ok(nestrnn_session_run(session.get, &call, nullptr, 0)));
  return floats_in(call.outputs[0]);
}

TEST_F(CApi, DescribesAModel) {
  nestrnn_model_info info{};
  EXPECT_TRUE(gives(nestrnn_model_describe(model_.get, &info), NESTRNN_ERROR_INVALID_ARGUMENT,
                    "struct_size"));
  info.struct_size = sizeof(info);
  ASSERT_TRUE(ok(nestrnn_model_describe(model_.get, &info)));
  EXPECT_EQ(info.fingerprint, Model::load(file_).fingerprint());
  EXPECT_EQ(info.state_count, 2);
  nestrnn_leaf_info leaf{};
  leaf.struct_size = sizeof(leaf);
  ASSERT_TRUE(ok(nestrnn_model_leaf(model_.get, NESTRNN_ROLE_STATE, 1, &leaf)));
  EXPECT_STREQ(leaf.name, "state/1/h");
  EXPECT_EQ(Shape(std::span(leaf.shape, leaf.rank)), (Shape{-1, 5}));
  EXPECT_TRUE(gives(nestrnn_model_leaf(model_.get, NESTRNN_ROLE_STATE, 2, &leaf),
                    NESTRNN_ERROR_INVALID_ARGUMENT));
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
                      NESTRNN_ERROR_INVALID_ARGUMENT, "lengths"));
    EXPECT_TRUE(same({floats_in(output_.get), tuple(floats_in(state[0]), ours)}, expected));
  }
  nestrnn_tensor_free(state[0]);
  state = {output_.get, nullptr};
  EXPECT_TRUE(gives(nestrnn_session_run(session.get, &call_, state.data(), 2),
                    NESTRNN_ERROR_INVALID_ARGUMENT, "two results"));
  EXPECT_EQ(state[1], nullptr);
}

TEST_F(CApi, RefusesNullsAndOptionsThatItDoesNotKnow) {
  CModel model;
  EXPECT_TRUE(gives(nestrnn_model_load(nullptr, nullptr, &model.get),
                    NESTRNN_ERROR_INVALID_ARGUMENT, "path"));
  EXPECT_TRUE(
      gives(nestrnn_model_load("missing", nullptr, &model.get), NESTRNN_ERROR_IO, "missing"));
  EXPECT_TRUE(gives(nestrnn_streams_open(nullptr, 1), NESTRNN_ERROR_INVALID_ARGUMENT, "streams"));
  struct {
    nestrnn_load_options known;
    int64_t later;
  } options{};
  options.known.struct_size = sizeof(options);
  options.later = 1;
  EXPECT_TRUE(gives(nestrnn_model_load(file_.c_str(), &options.known, &model.get),
                    NESTRNN_ERROR_UNSUPPORTED));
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
  EXPECT_EQ(answers[0].first, NESTRNN_ERROR_NOT_FOUND);
  EXPECT_TRUE(same(answers[1].second, run_alone(Model::load(file_), x)));

  nestrnn_batcher_counters counters{};
  counters.struct_size = sizeof(counters);
  ASSERT_TRUE(ok(nestrnn_batcher_describe(batcher.get, &counters)));
  EXPECT_EQ(counters.succeeded + (10 * counters.failed), 11);
}

TEST_F(CApi, CancelsChunksThatWait) {
  CStreams streams;
  CBatcher batcher;
  ASSERT_TRUE(ok(nestrnn_streams_create(model_.get, nullptr, &streams.get)));
  const nestrnn_batcher_options patient{sizeof(patient), 0, 600'000'000, 0};
  ASSERT_TRUE(ok(nestrnn_batcher_create(streams.get, &patient, &batcher.get)));
  const Tensor x = zeros({1, 3});
  CTensor input;
  lend(x, input);
  int32_t code = NESTRNN_OK;
  const auto keep = [](void* to, const nestrnn_answer* answer) {
    *static_cast<int32_t*>(to) = nestrnn_status_code(answer->status);
  };
  const nestrnn_chunk chunk{sizeof(chunk), 9, &input.get, 1, 1, 0};
  ASSERT_TRUE(ok(nestrnn_batcher_submit(batcher.get, &chunk, keep, &code)));
  size_t count = 0;
  ASSERT_TRUE(ok(nestrnn_batcher_cancel(batcher.get, 9, &count)));
  EXPECT_EQ(count, 1);
  EXPECT_EQ(code, NESTRNN_ERROR_CANCELLED);
}

TEST_F(CApi, TellsWhichStreamsItListedClosedAndOpened) {
  CStreams streams;
  ASSERT_TRUE(ok(nestrnn_streams_create(model_.get, nullptr, &streams.get)));
  for (const uint64_t id : {8, 9}) ASSERT_TRUE(ok(nestrnn_streams_open(streams.get, id)));
  ASSERT_TRUE(ok(nestrnn_streams_fork(streams.get, 9, 10)));
  EXPECT_TRUE(gives(nestrnn_streams_open(streams.get, 10), NESTRNN_ERROR_ALREADY_EXISTS));
  ASSERT_TRUE(ok(nestrnn_streams_close(streams.get, 8)));
  for (const uint64_t id : {8, 9}) {
    int32_t is_open = -1;
    ASSERT_TRUE(ok(nestrnn_streams_contains(streams.get, id, &is_open)));
    EXPECT_EQ(is_open, id == 9);
  }

  using Pair = std::array<uint64_t, 2>;
  Pair ids{};
  nestrnn_ids told{sizeof(told), ids.data(), 1, 0};
  ASSERT_TRUE(ok(nestrnn_streams_list(streams.get, &told)));
  EXPECT_EQ(std::pair(std::exchange(ids, {}), told.count), std::pair(Pair{9, 0}, size_t{2}));
  void* bytes = nullptr;
  size_t size = 0;
  ASSERT_TRUE(ok(nestrnn_streams_export_all(streams.get, &bytes, &size)));
  nestrnn_ids nowhere{sizeof(nowhere), nullptr, 2, 0};
  EXPECT_TRUE(gives(nestrnn_streams_expire(streams.get, 0, &nowhere),
                    NESTRNN_ERROR_INVALID_ARGUMENT, "ids"));
  told.room = 2;
  EXPECT_TRUE(ok(nestrnn_streams_expire(streams.get, 0, &told)));
  EXPECT_EQ(std::exchange(ids, {}), (Pair{9, 10}));
  EXPECT_TRUE(ok(nestrnn_streams_import(streams.get, bytes, size, &told)));
  EXPECT_EQ(ids, (Pair{9, 10}));
  nestrnn_bytes_free(bytes);

  EXPECT_TRUE(gives(nestrnn_streams_export_and_close(streams.get, ids.data(), 1, nullptr, &size),
                    NESTRNN_ERROR_INVALID_ARGUMENT, "bytes"));
  ASSERT_TRUE(ok(nestrnn_streams_export_and_close(streams.get, ids.data(), 1, &bytes, &size)));
  EXPECT_TRUE(ok(nestrnn_streams_import(streams.get, bytes, size, &told)));
  EXPECT_EQ(std::pair(ids[0], told.count), std::pair(uint64_t{9}, size_t{1}));
  nestrnn_bytes_free(bytes);
}

TEST_F(CApi, StartsAndResetsStreamsToAStateInMemory) {
  const Tensor row = counting({1, 5}) / 5;
  CTensor second;
  lend(row, second);
  const std::array<nestrnn_tensor*, 2> state{nullptr, second.get};
  nestrnn_streams_options options{sizeof(options), 0,       0, state.data(), 2, "both",
                                  nullptr,         nullptr, 0};
  CStreams streams;
  EXPECT_TRUE(gives(nestrnn_streams_create(model_.get, &options, &streams.get),
                    NESTRNN_ERROR_INVALID_ARGUMENT, "both"));
  options.initial_state_path = nullptr;
  ASSERT_TRUE(ok(nestrnn_streams_create(model_.get, &options, &streams.get)));
  const RnnResult expected = dynamic_rnn(Model::load(file_).cell(), x_,
                                         {.initial_state = tuple(Tensor(), tile(row, {2, 1}))});
  const std::array<uint64_t, 2> ids{1, 2};
  for (const auto start : {nestrnn_streams_open, nestrnn_streams_reset}) {
    for (const uint64_t id : ids) ASSERT_TRUE(ok(start(streams.get, id)));
    ASSERT_TRUE(ok(nestrnn_streams_step(streams.get, ids.data(), 2, &call_)));
    EXPECT_TRUE(same(floats_in(output_.get), expected.outputs));
  }
}

TEST_F(CApi, LoadsWithLimitsAndASmallerPrecision) {
  const nestrnn_limits limits{offsetof(nestrnn_limits, max_load_ms), 0, 0, 3, 0, 0, -1, -1, -1};
  nestrnn_load_options options{};
  options.struct_size = sizeof(options);
  options.limits = &limits;
  options.precision = NESTRNN_PRECISION_INT8;
  CModel model;
  EXPECT_TRUE(gives(nestrnn_model_load(file_.c_str(), &options, &model.get),
                    NESTRNN_ERROR_LIMIT_EXCEEDED, "max_tensors"));
  options.limits = nullptr;
  ASSERT_TRUE(ok(nestrnn_model_load(file_.c_str(), &options, &model.get)));
  EXPECT_TRUE(
      same(run_once(model, call_),
           dynamic_rnn(Model::load(file_, {.precision = Precision::int8}).cell(), x_).outputs));
}

TEST_F(CApi, HoldsImportsToLimitsAndCallsToADeadline) {
  GraphWriter body;
  body.input("i", {}, DType::int64).input("on", {}, DType::boolean).input("v", {3});
  body.output("on", {}, DType::boolean).output("v", {3});
  GraphWriter graph;
  graph.input("x", {3}).node("Loop", {"", "", "x"}, {"y"}, {{"body", &body}}).output("y", {3});
  const nestrnn_limits limits{
      sizeof(limits), 0, 8, 0, 0, std::numeric_limits<int64_t>::max(), 0, 0, 0};
  nestrnn_load_options options{};
  options.struct_size = sizeof(options);
  options.limits = &limits;
  CModel model;
  ASSERT_TRUE(
      ok(nestrnn_model_load(put("loop.onnx", graph.model()).c_str(), &options, &model.get)));
  const nestrnn_session_options soon{sizeof(soon), 0, nullptr, 5};
  CSession session;
  ASSERT_TRUE(ok(nestrnn_session_create(model.get, &soon, &session.get)));
  EXPECT_TRUE(gives(nestrnn_session_run(session.get, &call_, nullptr, 0),
                    NESTRNN_ERROR_LIMIT_EXCEEDED, "time_limit"));

  const nestrnn_streams_options strict{sizeof(strict), 0,       0,       nullptr, 0,
                                       nullptr,        nullptr, &limits, 0};
  CStreams streams;
  ASSERT_TRUE(ok(nestrnn_streams_create(model_.get, &strict, &streams.get)));
  const std::string saved = to_safetensors(Streams(Model::load(file_)).export_state());
  EXPECT_TRUE(gives(nestrnn_streams_import(streams.get, saved.data(), saved.size(), nullptr),
                    NESTRNN_ERROR_LIMIT_EXCEEDED, "max_header_bytes"));
}

TEST_F(CApi, HoldsALoadAndACallToTheirLimits) {
  GraphWriter graph;
  graph.input("x", {3}).node("Neg", {"x"}, {"y"}).output("y", {3});
  const std::string file = put("neg.onnx", graph.model());
  for (const auto& [field, name] : {std::pair(&nestrnn_limits::max_load_ms, "max_load_ms"),
                                    {&nestrnn_limits::max_run_bytes, "max_run_bytes"},
                                    {&nestrnn_limits::max_operations, "max_operations"}}) {
    nestrnn_limits limits{};
    limits.struct_size = sizeof(limits);
    limits.*field = -1;
    nestrnn_load_options options{};
    options.struct_size = sizeof(options);
    options.limits = &limits;
    CModel model;
    EXPECT_TRUE(gives(nestrnn_model_load(file.c_str(), &options, &model.get),
                      NESTRNN_ERROR_LIMIT_EXCEEDED, name));
  }
}

TEST_F(CApi, LoadsWithOptionsForStateOrWithTheFirstStruct) {
  GraphWriter graph;
  graph.input("x", {3}).input("h", {kUnknown}).output("h_out", {kUnknown});
  const auto file = put("sum.onnx", graph.node("Add", {"x", "h"}, {"h_out"}).model());
  const std::array names{"x", "h"};
  const std::array<int64_t, 2> sizes{1, 3};
  const int64_t* const shape = &sizes[1];
  const size_t rank = 1;
  const int32_t axis = 0;
  nestrnn_load_options options{};
  options.auto_state = 1;
  options.context_names = options.time_axis_names = names.data();
  options.time_axes = &axis;
  options.context_sizes = sizes.data();
  options.state_shape_names = &names[1];
  options.state_shapes = &shape;
  options.state_shape_ranks = &rank;
  options.time_axis_count = options.context_count = options.state_shape_count = 1;
  const auto expect_as = [&](size_t size, const LoadOptions& same_options) {
    options.struct_size = size;
    CModel model;
    ASSERT_TRUE(ok(nestrnn_model_load(file.c_str(), &options, &model.get)));
    nestrnn_model_info info{};
    info.struct_size = sizeof(info);
    ASSERT_TRUE(ok(nestrnn_model_describe(model.get, &info)));
    EXPECT_EQ(info.fingerprint, Model::load(file, same_options).fingerprint());
  };
  expect_as(sizeof(options),
            {.state = {{"h", "h_out"}}, .context = {{"x", 1}}, .state_shapes = {{"h", {3}}}});
  expect_as(offsetof(nestrnn_load_options, auto_state), {});
}

TEST_F(CApi, LoadsAGraphWithBoundInputs) {
  GraphWriter graph;
  graph.input("x", {kUnknown, 3})
      .input("gain", {})
      .output("y", {kUnknown, 3})
      .node("Mul", {"x", "gain"}, {"y"});
  const Tensor gain = full({}, 2);
  CTensor value;
  lend(gain, value);
  const char* const name = "gain";
  nestrnn_load_options options{};
  options.struct_size = sizeof(options);
  options.bound_names = &name;
  options.bound_values = &value.get;
  options.bound_count = 1;
  CModel model;
  ASSERT_TRUE(
      ok(nestrnn_model_load(put("gain.onnx", graph.model()).c_str(), &options, &model.get)));
  const Tensor x = expand_dims(x_, 2);
  CTensor input;
  lend(x, input);
  EXPECT_TRUE(same(run_once(model, call_of(input, output_)), x * 2));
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
    EXPECT_TRUE(gives(nestrnn_tensor_from_dlpack(&theirs, &tensor.get), NESTRNN_ERROR_UNSUPPORTED));
    theirs.dl_tensor.dtype.code = kDLFloat;
    ASSERT_TRUE(ok(nestrnn_tensor_from_dlpack(&theirs, &tensor.get)));
    CTensor copy;
    ASSERT_TRUE(ok(nestrnn_tensor_copy(tensor.get, NESTRNN_DEVICE_CPU, &copy.get)));
    EXPECT_TRUE(same(floats_in(copy.get), transpose(counting({2, 3}))));
    ASSERT_TRUE(ok(nestrnn_tensor_to_dlpack(tensor.get, &again)));
  }
  EXPECT_EQ(again->dl_tensor.data, &values[1]);
  EXPECT_EQ(again->dl_tensor.strides[1], 3);
  EXPECT_EQ(deleted, 0);
  again->deleter(again);
  EXPECT_EQ(deleted, 1);
}

TEST_F(CApi, KeepsDlpacksReadOnlyFlag) {
  std::array<float, 2> values{1, 2};
  int64_t size = 2;
  DLManagedTensorVersioned theirs{
      {2, 0},
      nullptr,
      nullptr,
      1,
      {values.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, nullptr, 0}};
  DLManagedTensorVersioned* managed = &theirs;
  CTensor tensor;
  EXPECT_TRUE(gives(nestrnn_tensor_from_dlpack_versioned(managed, &tensor.get),
                    NESTRNN_ERROR_UNSUPPORTED, "DLPack 2"));
  theirs.version.major = 1;
  ASSERT_TRUE(ok(nestrnn_tensor_from_dlpack_versioned(managed, &tensor.get)));
  CTensor copy;
  ASSERT_TRUE(ok(nestrnn_tensor_copy(tensor.get, NESTRNN_DEVICE_CPU, &copy.get)));
  DLManagedTensor* plain = nullptr;
  EXPECT_TRUE(gives(nestrnn_tensor_to_dlpack(tensor.get, &plain), NESTRNN_ERROR_INVALID_ARGUMENT,
                    "read-only"));
  for (const auto& [handle, flags] : {std::pair(tensor.get, 1), std::pair(copy.get, 0)}) {
    ASSERT_TRUE(ok(nestrnn_tensor_to_dlpack_versioned(handle, &managed)));
    EXPECT_EQ(managed->flags, flags);
    EXPECT_EQ(static_cast<float*>(managed->dl_tensor.data)[1], 2);
    managed->deleter(managed);
  }
}

TEST(DLPack, HasBoolAsTypeCode6) {
  bool flag = true;
  CTensor tensor;
  CTensor back;
  DLManagedTensor* managed = nullptr;
  ASSERT_TRUE(ok(nestrnn_tensor_borrow(&flag, NESTRNN_DTYPE_BOOL, nullptr, 0, NESTRNN_DEVICE_CPU,
                                       &tensor.get)));
  ASSERT_TRUE(ok(nestrnn_tensor_to_dlpack(tensor.get, &managed)));
  EXPECT_EQ(managed->dl_tensor.dtype.code, 6);
  EXPECT_EQ(managed->dl_tensor.dtype.bits, 8);
  EXPECT_TRUE(ok(nestrnn_tensor_from_dlpack(managed, &back.get)));
}

}  // namespace
}  // namespace nestrnn::test
