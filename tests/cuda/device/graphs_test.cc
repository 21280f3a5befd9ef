#include "support/graphs.h"

#include "cuda/device/compare.h"

namespace nestrnn::test {
namespace {

TEST(CudaGraphs, GiveTheFrameworksNumbers) {
  for (const char* name :
       {"dynamo-lstm-cell-step", "keras-gru-loop", "keras-masked-bilstm",
        "node-gru-clip-weights-fed", "node-scan-minimal-gated-unit", "script-gru-attention",
        "script-gru-chunk", "script-layernorm-loop-list", "script-policy-step", "script-tagger"}) {
    EXPECT_TRUE(gives_expected(name, gpu()));
  }
}

TEST(CudaGraphs, ThatNeedAMissingKernelAreRefusedAtLoad) {
  EXPECT_TRUE(throws([] { Graph::load(onnx_case("script-conv1d-gru"), {.device = gpu()}); },
                     "Conv on a GPU, MaxPool on a GPU", ErrorCode::unsupported));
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
