// Convolutions that are rewritten at load: Fourier transforms, and those before a batch norm.
#include <cmath>
#include <numbers>

#include "io/src/onnx/operators/fourier.h"
#include "nestrnn/serve/diagnostics.h"
#include "support/cells.h"
#include "support/graphs.h"

namespace nestrnn::test {
namespace {

using internal::onnx::FourierConvolution;
using Ints = std::vector<int64_t>;

enum class RowOrder { halves, interleaved, cosines };

// [outputs, 1, taps], with a Hann window.
Tensor dft_matrix(int64_t taps, RowOrder order) {
  const int64_t bins = taps / 2 + 1;
  const int64_t outputs = order == RowOrder::cosines ? bins : 2 * bins;
  const double step = 2 * std::numbers::pi / static_cast<double>(taps);
  std::vector<float> values;
  for (int64_t row = 0; row < outputs; ++row) {
    const bool alternates = order == RowOrder::interleaved;
    const int64_t k = alternates ? row / 2 : row % bins;
    const bool is_sine = alternates ? row % 2 == 1 : row >= bins;
    for (int64_t n = 0; n < taps; ++n) {
      const double angle = step * static_cast<double>(k * n);
      const double window = 0.5 - 0.5 * std::cos(step * static_cast<double>(n));
      values.push_back(static_cast<float>(window * (is_sine ? -std::sin(angle) : std::cos(angle))));
    }
  }
  return Tensor::of<float>(values, {outputs, 1, taps});
}

bool matches(const Tensor& weight, int64_t stride) {
  return FourierConvolution::match(expand_dims(weight, 2), {}, stride) != nullptr;
}

// Of x [batch, 1, samples], summed in float64.
Tensor reference(const Tensor& x, const Tensor& weight, const Tensor& bias, int64_t stride,
                 const Ints& pads) {
  const int64_t taps = weight.shape(2);
  const auto padding = [&](int64_t count) { return zeros({x.shape(0), 1, count}); };
  const Tensor padded = cast(concat({padding(pads[0]), x, padding(pads[1])}, 2), DType::float64);
  const Tensor matrix = transpose(cast(squeeze(weight, 1), DType::float64));
  std::vector<Tensor> frames;
  for (int64_t begin = 0; begin + taps <= padded.shape(2); begin += stride)
    frames.push_back(matmul(slice(padded, 2, begin, begin + taps), matrix));
  return cast(transpose(concat(frames, 1), {0, 2, 1}), DType::float32) + expand_dims(bias, 1);
}

using Rewrites = GraphTest;

TEST_F(Rewrites, FindFourierTransformsAndKeepTheirResults) {
  Weights draw;
  for (const RowOrder order : {RowOrder::halves, RowOrder::interleaved, RowOrder::cosines}) {
    for (const auto& [taps, stride] :
         {std::pair<int64_t, int64_t>(256, 128), {400, 160}, {320, 80}}) {
      SCOPED_TRACE(::testing::Message()
                   << "order " << static_cast<int>(order) << ", " << taps << " taps");
      const Tensor weight = dft_matrix(taps, order);
      EXPECT_TRUE(matches(weight, stride));
      for (const Ints& pads : {Ints{0, 0}, Ints{taps / 2, 37}, Ints{3 * taps, 0}}) {
        const bool has_bias = pads[1] > 0;
        const Tensor bias = draw({weight.shape(0)}) * (has_bias ? 1 : 0);
        const Tensor x = draw({2, 1, 3 * taps + 11});
        GraphWriter graph;
        graph.input("x", x.shape())
            .constant("w", weight)
            .constant("b", bias)
            .output("y", {2, -1, -1});
        graph.node("Conv", {"x", "w", has_bias ? "b" : ""}, {"y"},
                   {{"strides", Ints{stride}}, {"pads", pads}});
        EXPECT_TRUE(near(load(graph).run({{"x", x}}).at("y"),
                         reference(x, weight, bias, stride, pads), 2e-5));
      }
    }
  }
}

TEST_F(Rewrites, LeaveOtherMatricesAlone) {
  const Tensor weight = dft_matrix(256, RowOrder::halves);
  const Tensor one_element = cast(equal(counting(weight.shape()), 40 * 256 + 100), DType::float32);
  EXPECT_FALSE(matches(weight + one_element * 1e-5, 128));
  EXPECT_FALSE(matches(weight + one_element * kNaN, 128));
  EXPECT_FALSE(matches(weight, 127));
  EXPECT_FALSE(matches(zeros(weight.shape()), 128));
  // Rows are not rounding just because another is far larger.
  const Tensor first = slice(weight, 0, 0, 1);
  EXPECT_FALSE(matches(concat({first * 1e7, Weights()({257, 1, 256})}, 0), 128));
}

// A convolution of x, and a batch norm.
void add_layer(GraphWriter& graph, const std::string& op, int64_t groups, bool has_bias,
               const std::string& y, float epsilon = 0.01F) {
  graph.node(op, {"x", "w", has_bias ? "b" : ""}, {y + "_raw"}, {{"group", groups}});
  graph.node("BatchNormalization", {y + "_raw", "scale", "offset", "mean", "variance"}, {y},
             {{"epsilon", epsilon}});
}

GraphWriter layer_weights(const Shape& weight, int64_t outputs) {
  Weights draw;
  GraphWriter graph;
  graph.constant("w", draw(weight)).constant("variance", draw({outputs}) + 2);
  for (const char* name : {"b", "scale", "offset", "mean"}) graph.constant(name, draw({outputs}));
  return graph;
}

TEST_F(Rewrites, FoldBatchNormIntoGroupedAndTransposedConvolutions) {
  const Tensor x = Weights()({2, 6, 5, 7});
  const Shape open{-1, -1, -1, -1};
  for (const std::string op : {"Conv", "ConvTranspose"}) {
    for (const auto& [groups, has_bias] :
         {std::pair<int64_t, bool>(1, true), {2, false}, {3, true}, {6, true}}) {
      SCOPED_TRACE(::testing::Message() << op << " in " << groups << " groups");
      GraphWriter graph = layer_weights(
          op == "Conv" ? Shape{12, 6 / groups, 2, 3} : Shape{6, 12 / groups, 2, 3}, 12);
      add_layer(graph.input("x", x.shape()).output("y", open).output("z", open), op, groups,
                has_bias, "y");
      add_layer(graph, op, groups, has_bias, "z", 0.5F);
      const Arrays folded = load(graph).run({{"x", x}});
      const auto has_norm = [&] {
        return detail::describe_plan(Model::load(path("model.onnx"))).find("BatchNorm") !=
               std::string::npos;
      };
      EXPECT_FALSE(has_norm());

      // A second reader of the convolution's result rules folding out.
      const Arrays apart = load(graph.output("y_raw", open).output("z_raw", open)).run({{"x", x}});
      EXPECT_TRUE(has_norm());
      for (const char* name : {"y", "z"}) EXPECT_TRUE(near(folded.at(name), apart.at(name), 1e-5));
    }
  }
}

// A hundred folded copies would take 50 MB, and the load may take 13.
TEST_F(Rewrites, FoldALayerThatIsCalledAHundredTimesOnce) {
  GraphWriter graph = layer_weights({256, 256, 2}, 256);
  graph.input("x", {1, 256, 2});
  for (int i = 0; i < 100; ++i) {
    const std::string y = "y" + std::to_string(i);
    add_layer(graph.output(y, {1, 256, 1}), "Conv", 1, true, y);
  }
  const Arrays y =
      load(graph, {.limits = {.max_bytes = 1 << 20}}).run({{"x", full({1, 256, 2}, 1.0F)}});
  EXPECT_TRUE(same(y.at("y99"), y.at("y0")));
}

}  // namespace
}  // namespace nestrnn::test
