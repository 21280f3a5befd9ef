#include "support/graphs.h"

#include <thread>

#include "cuda/device/compare.h"
#include "support/published.h"

namespace nestrnn::test {
namespace {

TEST(CudaGraphs, GiveTheFrameworksNumbers) {
  for (const char* name : {"dynamo-lstm-cell-step", "keras-gru-loop", "keras-masked-bilstm",
                           "node-gru-clip-weights-fed", "node-scan-minimal-gated-unit",
                           "script-conv1d-gru", "script-gru-attention", "script-gru-chunk",
                           "script-layernorm-loop-list", "script-policy-step", "script-tagger"}) {
    EXPECT_TRUE(gives_expected(name, gpu()));
  }
}

TEST(CudaPublished, StreamsAgreeWithTheCpu) {
  const char* folders = std::getenv("NESTRNN_PUBLISHED");
  if (folders == nullptr) GTEST_SKIP() << "set NESTRNN_PUBLISHED to folders of model cases";
  const std::vector<Case> cases = cases_under(folders);
  ASSERT_FALSE(cases.empty());
  for (const Case& published : cases) {
    const auto play = [&](Device device) {
      const Model model =
          Model::load(published.model, {.state = published.state, .device = device});
      Streams streams(model, {.capacity = 3});
      const std::array<StreamId, 3> ids{2, 0, 1};
      for (const StreamId id : ids) streams.open(id);
      std::vector<Tensors> outputs(4);
      for (int64_t t = 0; Tensors & y : outputs)
        y = streams.step(ids, published.frames(model, 7 + t++, 3));
      return list_of(outputs);
    };
    EXPECT_TRUE(agrees(play, published.tolerance)) << published.folder;
  }
}

// Another thread's session runs the same model while this one's work is still queued.
TEST(CudaGraphs, MayBeSharedByOverlappingSessions) {
  EXPECT_TRUE(agrees([](Device device) {
    const Model model = Model::load(onnx_case("script-gru-chunk"),
                                    {.state = {{"state", "state_out"}}, .device = device});
    const Tensors mine = dict({{"spectrum", sample({3, 1, 1, 2, 6}).to(device)}});
    const Tensors theirs = dict({{"spectrum", (1 - sample({1, 1, 1, 2, 6})).to(device)}});
    Session other(model);
    std::vector<Tensors> results;
    const auto step = [&](const Tensors& x, const Tensors& state) {
      const Step next = model.cell()(x, state);
      std::thread([&] { results.push_back(other.run(theirs).state); }).join();
      return next;
    };
    const Tensors state = Session(Model(Cell(model.cell().spec(), step))).run(mine).state;
    return tuple(state, results.at(0), results.at(1), results.at(2));
  }));
}

TEST(CudaGraphs, AreCells) {
  EXPECT_TRUE(agrees([](Device device) {
    const Model model = Model::load(onnx_case("script-gru-chunk"),
                                    {.state = {{"state", "state_out"}}, .device = device});
    return Session(model)
        .run(dict({{"spectrum", sample({2, 3, 1, 2, 6}).to(device)}}), {Tensor::of({2, 1, 2})})
        .state;
  }));
}

}  // namespace
}  // namespace nestrnn::test
