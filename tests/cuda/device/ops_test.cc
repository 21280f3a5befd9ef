#include "cuda/device/compare.h"

namespace nestrnn::test {
namespace {

using enum DType;

const std::vector kFloats{float32, float64};
const std::vector kNumbers{float32, float64, int32, int64};
const std::vector kAll{float32, float64, float16, bfloat16, int32, int64, boolean};

struct OpCase {
  const char* name;
  std::vector<DType> dtypes;
  std::function<Tensors(const Tensor& a, const Tensor& b)> compute;  // both [rows, columns]
};

void PrintTo(const OpCase& op, std::ostream* out) { *out << op.name; }

using T = const Tensor&;

Tensor indices_into(T x, int axis) {
  return mod(arange(x.shape(axis) * 2, int32, x.device()) * 7, std::max<int64_t>(1, x.shape(axis)));
}

const std::vector<OpCase> kOps{
    {"arithmetic", kNumbers,
     [](T a, T b) { return tuple(a + b, 3 - a, a * b, a / (abs(b) + 1), -a, mod(a, 7)); }},
    {"bounds", kNumbers,
     [](T a, T b) { return tuple(minimum(a, b), maximum(a, 0), clip(a, -1, 1)); }},
    {"broadcast", kNumbers,
     [](T a, T b) { return expand_dims(a, 0) * reduce_sum(expand_dims(b, 1), {{2}, true}); }},
    {"functions", kFloats,
     [](T a, T b) { return tuple(exp(a), log(abs(a)), sqrt(a), pow(abs(a), b)); }},
    {"activations", kFloats,
     [](T a, T) {
       return tuple(sigmoid(a * 99), tanh(a), relu(a), Activation::softsign()(a),
                    Activation::hard_sigmoid()(a), Activation::linear()(a));
     }},
    {"recent_activations", kFloats, [](T a, T) { return tuple(softplus(a), silu(a), gelu(a)); }},
    {"comparisons", kNumbers,
     [](T a, T b) { return tuple(equal(a, b), not_equal(a, 0), less(a, b), greater_equal(a, a)); }},
    {"logic",
     {boolean},
     [](T a, T b) {
       return tuple(logical_and(a, b), logical_or(a, b), logical_not(a), reduce_any(a, {{0}}),
                    reduce_all(a, {{1}}));
     }},
    {"where", kAll, [](T a, T b) { return where(greater(cast(a, float32), 0), a, b); }},
    {"cast", kAll,
     [](T a, T) {
       return map_structure([&](DType to) { return cast(a, to); },
                            tuple(float32, float64, float16, bfloat16, int32, int64, boolean));
     }},
    {"fill", kAll,
     [](T a, T) {
       return tuple(zeros_like(a), full_like(a, 1), arange(a.shape(0), a.dtype(), a.device()));
     }},
    {"cumsum", kNumbers, [](T a, T b) { return tuple(cumsum(a, 0), cumsum(b, 1)); }},
    {"sums", kNumbers,
     [](T a, T) { return tuple(reduce_sum(a), reduce_sum(a, {{0}}), reduce_sum(a, {{1}})); }},
    {"mean", kFloats, [](T a, T) { return reduce_mean(a, {{0}}); }},
    {"extremes", kNumbers,
     [](T a, T) {
       return a.size() == 0 ? tuple()
                            : tuple(reduce_max(a), reduce_min(a, {{0}}), argmax(a), argmax(a, 0));
     }},
    {"nan", kFloats,
     [](T a, T) {
       const Tensor x = where(greater(a, 3), kNaN, a);
       return a.size() == 0 ? tuple()
                            : tuple(reduce_max(x, {{1}}), reduce_min(x, {{1}}), argmax(x),
                                    softmax(x), cast(x, int32));
     }},
    {"top_k", kNumbers,
     [](T a, T) {
       const TopK best = top_k(a, std::min<int64_t>(a.shape(1), 9));
       return tuple(best.values, best.indices);
     }},
    {"softmax", kFloats, [](T a, T) { return tuple(softmax(a), log_softmax(a), softmax(a, 0)); }},
    {"layer_norm", kFloats,
     [](T a, T b) {
       return tuple(layer_norm(a),
                    layer_norm(a, {tanh(reduce_sum(b, {{0}})), tanh(reduce_sum(a, {{0}}))}));
     }},
    {"matmul", kFloats,
     [](T a, T b) {
       const Tensor x = a / 16;
       return tuple(matmul(x, transpose(b)), matmul(transpose(x), b),
                    matmul(stack({x, -x}), expand_dims(transpose(b), 0)),
                    matmul(expand_dims(x, 1), expand_dims(b, 2)));
     }},
    {"linear", kFloats,
     [](T a, T b) {
       return tuple(Linear(b / 16, reduce_sum(b, {{1}}))(a), Linear(b / 16)(stack({a, b})));
     }},
    {"parts", kAll,
     [](T a, T b) {
       return tuple(concat({a, b}, 1), stack({a, b}, 2), tile(a, {2, 2}), transpose(a).clone(),
                    reshape(a, {a.size()}));
     }},
    {"gather", kAll,
     [](T a, T) {
       return tuple(gather(a, indices_into(a, 0)), gather(a, cast(indices_into(a, 1), int64), 1));
     }},
    {"reverse_sequence", kAll,
     [](T a, T) {
       return reverse_sequence(a, mixed_lengths(a.shape(0), a.shape(1)).to(a.device()));
     }},
};

class Op : public ::testing::TestWithParam<OpCase> {};

TEST_P(Op, AgreesWithTheCpu) {
  for (const DType dtype : GetParam().dtypes) {
    for (const Shape& shape :
         {Shape{1, 1}, Shape{0, 3}, Shape{3, 0}, Shape{7, 33}, Shape{3, 150}}) {
      SCOPED_TRACE(to_string(TensorSpec(shape, dtype)));
      // The first operand starts at an odd address, with gaps between rows; the second is
      // transposed.
      const Tensors sources =
          tuple(sample({shape[0], shape[1] + 1}, dtype, 1), sample({shape[1], shape[0]}, dtype, 2));
      const auto compute = [&](const Tensors& x) {
        return GetParam().compute(slice(x[0], 1, 1, shape[1] + 1), transpose(x[1]));
      };
      EXPECT_TRUE(agrees(sources, compute, dtype == float64 ? 1e-12 : 1e-5));
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cuda, Op, ::testing::ValuesIn(kOps), ::testing::PrintToStringParamName());

TEST(CudaOps, TakeLongAxesAndManyRows) {
  EXPECT_TRUE(agrees(sample({70001, 2}), [](const Tensor& x) {
    return tuple(x + 1, reduce_sum(x, {{0}}), argmax(x, 0), reduce_max(x, {{1}}), softmax(x),
                 layer_norm(transpose(x)), reduce_sum(transpose(x), {{0}}),
                 matmul(expand_dims(x, 1), expand_dims(x, 2)));
  }));
}

TEST(CudaOps, NeverMixDevices) {
  const Tensor here = zeros({2, 2});
  const Tensor there = here.to(gpu());
  EXPECT_TRUE(throws([&] { there + here; }, "add: expected one device, got cuda:0 and cpu"));
  EXPECT_TRUE(throws([&] { there.data<float>(); }, "bring it to the CPU"));
  EXPECT_TRUE(throws([&] { dynamic_rnn(rnn_cell({there, there}), zeros({1, 1, 2})); },
                     "expected a tensor on cuda:0"));
  EXPECT_EQ(to_string(there), "float32[2,2] on cuda:0 [[0, 0], [0, 0]]");
}

}  // namespace
}  // namespace nestrnn::test
