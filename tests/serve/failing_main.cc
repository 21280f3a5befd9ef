// A program of its own, since it replaces operator new and malloc with ones that can be made to
// fail. The build with AddressSanitizer keeps its own malloc, but finds any leak, and has no cache
// of blocks to hide an allocation.
#include <cerrno>
#include <cstdlib>
#include <future>
#include <new>

#include "serve/c_handles.h"
#include "support/stream_graphs.h"

namespace {

thread_local int64_t allowed = -1;  // allocations before the one that fails; negative for no limit
thread_local bool keeps_failing = false;
thread_local bool has_failed = false;

bool may_allocate() noexcept {
  if (allowed == 0) {
    has_failed = true;
    if (!keeps_failing) allowed = -1;
    errno = ENOMEM;
    return false;
  }
  if (allowed > 0) --allowed;
  return true;
}

void* allocate(size_t bytes, std::align_val_t alignment = std::align_val_t{16}) noexcept {
  if (!may_allocate()) return nullptr;
  void* block = nullptr;
  return posix_memalign(&block, std::max<size_t>(static_cast<size_t>(alignment), 16), bytes) == 0
             ? block
             : nullptr;
}

void* or_throw(void* block) { return block != nullptr ? block : throw std::bad_alloc(); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t bytes) { return or_throw(allocate(bytes)); }
void* operator new(size_t bytes, std::align_val_t to) { return or_throw(allocate(bytes, to)); }
void* operator new(size_t bytes, const std::nothrow_t&) noexcept { return allocate(bytes); }
void* operator new(size_t bytes, std::align_val_t to, const std::nothrow_t&) noexcept {
  return allocate(bytes, to);
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t) noexcept { std::free(block); }
void operator delete(void* block, size_t, std::align_val_t) noexcept { std::free(block); }

// For libzip, zlib and the C library.
#ifndef NESTRNN_SANITIZED
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): glibc's own
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* block, size_t bytes);
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

void* malloc(size_t bytes) noexcept { return may_allocate() ? __libc_malloc(bytes) : nullptr; }
void* calloc(size_t count, size_t bytes) noexcept {
  return may_allocate() ? __libc_calloc(count, bytes) : nullptr;
}
void* realloc(void* block, size_t bytes) noexcept {
  return may_allocate() ? __libc_realloc(block, bytes) : nullptr;
}
}
#endif
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace nestrnn::test {
namespace {

// Fails the first allocation of `call`, then the second, and so on, until it gets through.
// `is_unchanged` is asked after each failure. A call that can do without some allocation needs an
// `undo`, so that the later ones get their turn.
void fail_each(const std::function<nestrnn_status*()>& call,
               const std::function<bool()>& is_unchanged, const std::function<void()>& undo = {}) {
  // The time grows with the square of their number, so a long call has its later ones sampled.
  for (int64_t n = 0;; n += n < 1024 ? 1 : n / 64) {
    has_failed = false;
    allowed = n;
    nestrnn_status* status = call();
    allowed = -1;
    if (status == nullptr) {
      if (!has_failed) return;
      ASSERT_TRUE(undo) << "it did without allocation " << n;
      undo();
      continue;
    }
    ASSERT_TRUE(has_failed) << nestrnn_status_message(status);
    ASSERT_TRUE(gives(status, NESTRNN_ERROR_OUT_OF_MEMORY)) << "allocation " << n;
    ASSERT_TRUE(is_unchanged()) << "allocation " << n;
  }
}

struct Scenario {
  const char* name;
  const char* file;  // null for the stream graph of that name
  Shape chunk;
  bool has_state_pair;
};

void PrintTo(const Scenario& scenario, std::ostream* out) { *out << scenario.name; }

// The flag says whether memory stays short after the first failure.
class NoMemory : public FileTest, public ::testing::WithParamInterface<std::tuple<Scenario, bool>> {
 protected:
  void SetUp() override {
    const Scenario& scenario = std::get<0>(GetParam());
    keeps_failing = std::get<1>(GetParam());
    const std::array names{"state", "state_out"};
    nestrnn_load_options options{};
    options.struct_size = sizeof(options);
    options.state_inputs = names.data();
    options.state_outputs = &names[1];
    options.state_count = scenario.has_state_pair ? 1 : 0;
    const std::string file = scenario.file != nullptr
                                 ? data_file(scenario.file)
                                 : put("model.onnx", stream_graph(scenario.name).model);
    // Trying an axis that is not time throws, and an exception has a reserve of memory.
    fail_each([&] { return nestrnn_model_load(file.c_str(), &options, &model_.get); },
              [&] { return model_.get == nullptr; },
              [&] { nestrnn_model_free(std::exchange(model_.get, nullptr)); });
    x_ = Weights()(scenario.chunk);
    lend(x_, input_);
  }

  static std::string exported(const CStreams& streams) {
    void* bytes = nullptr;
    size_t size = 0;
    fail_each([&] { return nestrnn_streams_export_all(streams.get, &bytes, &size); },
              [&] { return bytes == nullptr; });
    std::string text(static_cast<char*>(bytes), size);
    nestrnn_bytes_free(bytes);
    return text;
  }

  CModel model_;
  Tensor x_;
  CTensor input_;
};

TEST_P(NoMemory, GivesAStatusAndLeavesEverythingUsable) {
  CSession session;
  CTensor expected;
  fail_each([&] { return nestrnn_session_create(model_.get, nullptr, &session.get); },
            [&] { return session.get == nullptr; });
  nestrnn_model_info info{};
  info.struct_size = sizeof(info);
  ASSERT_TRUE(ok(nestrnn_model_describe(model_.get, &info)));
  std::vector<nestrnn_tensor*> state(info.state_count);
  const nestrnn_call run = call_of(input_, expected);

  CStreams streams;
  CTensor output;
  const nestrnn_call step = call_of(input_, output);
  const std::array<uint64_t, 2> ids{1, 2};
  fail_each([&] { return nestrnn_streams_create(model_.get, nullptr, &streams.get); },
            [&] { return streams.get == nullptr; });
  std::string before;
  const auto is_unchanged = [&] { return exported(streams) == before; };
  const auto change = [&](const std::function<nestrnn_status*()>& call) {
    before = exported(streams);
    fail_each(call, is_unchanged);
  };
  change([&] { return nestrnn_streams_open(streams.get, 1); });
  change([&] { return nestrnn_streams_fork(streams.get, 1, 2); });

  // Had a failure moved either's state, the two would part.
  for (int round = 0; round < 3; ++round) {
    fail_each([&] { return nestrnn_session_run(session.get, &run, state.data(), state.size()); },
              [] { return true; });
    fail_each([&] { return nestrnn_streams_step(streams.get, ids.data(), 2, &step); },
              [] { return true; });
    EXPECT_TRUE(same(floats_in(output.get), floats_in(expected.get)));
    const std::string saved = exported(streams);
    change([&] { return nestrnn_streams_expire(streams.get, 0, nullptr); });
    fail_each(
        [&] { return nestrnn_streams_import(streams.get, saved.data(), saved.size(), nullptr); },
        [&] {
          nestrnn_ids open{sizeof(open), nullptr, 0, 1};
          return ok(nestrnn_streams_list(streams.get, &open)) && open.count == 0;
        });
    EXPECT_EQ(exported(streams), saved);
  }
  for (nestrnn_tensor* leaf : state) nestrnn_tensor_free(leaf);
}

// A callback runs on the batcher's thread, so one chunk's sets the trap for the next.
TEST_P(NoMemory, AnswersEachChunkOnceAndLeavesItsStreamAsItWas) {
  struct Errand {
    int64_t then_allowed;
    bool keeps_failing;
    std::promise<std::pair<int32_t, bool>> answer{};
  };
  const auto reply = [](void* user, const nestrnn_answer* answer) {
    Errand errand = std::move(*static_cast<Errand*>(user));
    allowed = -1;
    errand.answer.set_value(
        {nestrnn_status_code(answer->status), std::exchange(has_failed, false)});
    keeps_failing = errand.keeps_failing;
    allowed = errand.then_allowed;
  };
  CStreams streams;
  CBatcher batcher;
  ASSERT_TRUE(ok(nestrnn_streams_create(model_.get, nullptr, &streams.get)));
  ASSERT_TRUE(ok(nestrnn_batcher_create(streams.get, nullptr, &batcher.get)));
  const Tensor x = unstack(x_, 1)[0].clone();
  CTensor input;
  lend(x, input);
  const auto run = [&](uint64_t stream, int32_t ends, int64_t then_allowed) {
    Errand errand{then_allowed, keeps_failing};
    auto answer = errand.answer.get_future();
    const nestrnn_chunk chunk{sizeof(chunk), stream, &input.get, 1, 1, ends};
    fail_each([&] { return nestrnn_batcher_submit(batcher.get, &chunk, reply, &errand); },
              [] { return true; });
    return answer.get();
  };
  const std::string before = exported(streams);
  for (int64_t n = 0;; ++n) {
    ASSERT_EQ(run(1, 1, n).first, NESTRNN_OK);
    const auto [code, was_hit] = run(2, 0, -1);
    if (code == NESTRNN_OK) {
      EXPECT_GT(n, 5);
      EXPECT_TRUE(ok(nestrnn_streams_close(streams.get, 2)));
      if (!was_hit) return;
    } else {
      ASSERT_EQ(code, NESTRNN_ERROR_OUT_OF_MEMORY) << "allocation " << n;
    }
    ASSERT_EQ(exported(streams), before) << "allocation " << n;
  }
}

INSTANTIATE_TEST_SUITE_P(
    Models, NoMemory,
    ::testing::Combine(
        ::testing::Values(Scenario{"weights", "lstm-one-step/model.safetensors", {3, 2, 14}, false},
                          Scenario{
                              "graph", "onnx/script-gru-chunk/model.onnx", {1, 2, 1, 2, 6}, true},
                          Scenario{"ring", nullptr, {2, 2, 1, 1, 32}, true},
                          Scenario{"gather", nullptr, {1, 2, 1, 8}, true},
                          Scenario{"branch", nullptr, {1, 2, 1, 8}, true}),
        ::testing::Bool()));

// Each call has a new size, so it is recorded, compiled and run while memory fails.
TEST(NoMemoryToCompile, FailsOnlyThatCall) {
  GraphWriter graph;
  graph.input("x", {1, kUnknown, 3}).input("state", {1, 3}).constant("w", counting({3, 3}));
  graph.constant("axes", Tensor::of<int64_t>({1})).node("MatMul", {"x", "w"}, {"product"});
  graph.node("ReduceSum", {"product", "axes"}, {"sum"}, {{"keepdims", 0}});
  graph.node("Add", {"sum", "state"}, {"state_out"}).output("state_out", {1, 3});
  const Model model = Model::load_bytes(graph.model(), stream_graph_options());
  const std::array<StreamId, 2> ids{1, 2};
  for (int64_t n = 0; true; n += 1 + n / 256) {
    Streams streams(Model::load_bytes(graph.model(), stream_graph_options()), {.capacity = 2});
    for (const StreamId id : ids) streams.open(id);
    const Tensors x = dict({{"x", full({2, 2, 1, 5, 3}, 1)}});
    Tensors y;
    has_failed = false;
    allowed = n;
    try {
      y = streams.step(ids, x);
    } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it is tried again below
    } catch (const Error& error) {
      allowed = -1;
      ASSERT_EQ(error.code(), ErrorCode::out_of_memory) << error.what();
    }
    allowed = -1;
    if (y.structure() == Tensors().structure()) y = streams.step(ids, x);
    ASSERT_TRUE(same(y, Session(model).run(x).outputs)) << "allocation " << n;
    if (has_failed) continue;
    EXPECT_GT(n, 200);
    return;
  }
}

using NoMemoryForFiles = CApi;

TEST_F(NoMemoryForFiles, GivesAStatusWhileInflating) {
  const std::string path = data_file("../fuzz/corpus/npz/deflated-gru");
  const auto read = [&]() -> nestrnn_status* {
    CModel model;
    return nestrnn_model_load(path.c_str(), nullptr, &model.get);
  };
  int64_t failures = 0;
  fail_each(read, [&] { return ++failures > 0; }, [] {});
  EXPECT_GT(failures, 20);
}

TEST_F(NoMemoryForFiles, GivesAStatusForNpzAndAnInitialState) {
  const std::string npz = put_arrays("model.npz", state_dict(3, 3, 5, 2));
  CModel model;
  int64_t failures = 0;
  fail_each([&] { return nestrnn_model_load(npz.c_str(), nullptr, &model.get); },
            [&] { return ++failures > 0; },
            [&] {
              nestrnn_model_info info{};
              info.struct_size = sizeof(info);
              EXPECT_TRUE(ok(nestrnn_model_describe(model.get, &info)));
              EXPECT_EQ(info.fingerprint, Model::load(npz).fingerprint());
              nestrnn_model_free(std::exchange(model.get, nullptr));
            });
  EXPECT_GT(failures, 50);

  const std::string start = path("start.safetensors");
  save_initial_state(start, TrainableInitialState(Model::load(npz).cell()));
  const nestrnn_streams_options options{sizeof(options), 0,       0,       nullptr, 0,
                                        start.c_str(),   nullptr, nullptr, 0};
  CStreams streams;
  fail_each([&] { return nestrnn_streams_create(model.get, &options, &streams.get); },
            [&] { return streams.get == nullptr; });
}

}  // namespace
}  // namespace nestrnn::test
