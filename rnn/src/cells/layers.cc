#include "nestrnn/rnn/layers.h"

#include <mutex>

#include "core/internal/backend.h"
#include "core/internal/budgets.h"
#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "rnn/internal/originals.h"
#include "rnn/internal/weights.h"
#include "rnn/src/cell_impl.h"
#include "rnn/src/steps.h"

namespace nestrnn {

using namespace internal;

namespace {

// matmul, but `x` may also be a vector.
Tensor matmul_rows(const Tensor& x, const Tensor& matrix) {
  return x.rank() == 1 ? squeeze(matmul(expand_dims(x, 0), matrix), 0) : matmul(x, matrix);
}

// A function of each row alone, which can therefore take all steps at once.
class StatelessCell final : public CellImpl {
 public:
  StatelessCell(CellSpec spec, std::function<Tensor(const Tensor&)> function)
      : CellImpl(std::move(spec)), function_(std::move(function)) {}

  Step step(const Nest<Tensor>& input, const Nest<Tensor>& state) const override {
    return {function_(input.leaf()), state};
  }

  std::optional<Cell> for_rows(const Cell& self, const RowGroups& /*groups*/) const override {
    return self;
  }

  RnnResult run(const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                const Pass& pass) const override {
    const Tensor x = zero_padding(inputs, pass.lengths);
    const Shape steps_and_rows{x.shape(0), x.shape(1)};
    const Tensor y = function_(merge_leading_axes(x));
    return {zero_padding(reshape(y, steps_and_rows.with_axis(2, y.shape(1))), pass.lengths), state};
  }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

}  // namespace

struct Linear::Unpacked {
  std::mutex mutex;
  Tensor weight;
};

Linear::Linear(const Tensor& weight, const Tensor& bias, const LinearOptions& options)
    : weight_(owned(weight)), bias_(owned(bias)) {
  check_float_matrix("Linear: weight", weight_);
  if (bias_.defined()) check_weight("Linear: bias", bias_, {weight_.shape(0)}, weight_);
  check_precision(options.precision, weight_);
  if (weight_.dtype() == DType::float32 && weight_.size() > 0 && !is_traced(weight_) &&
      !is_traced(bias_)) {
    packed_ = backend_of(weight_).pack(weight_, bias_, options.precision);
    if (needs_original(weight_, options.precision)) return;
    weight_ = shape_only(weight_);
    unpacked_ = std::make_shared<Unpacked>();
  }
}

const Tensor& Linear::weight() const {
  if (unpacked_ == nullptr) return weight_;
  const std::scoped_lock lock(unpacked_->mutex);
  if (!unpacked_->weight.defined()) unpacked_->weight = packed_->unpack();
  return unpacked_->weight;
}

Tensor Linear::operator()(const Tensor& x) const {
  require(x.defined() && x.dtype() == weight_.dtype() && x.rank() > 0 && x.shape(-1) == inputs(),
          "Linear: expected {}[...,{}], got {}", weight_.dtype(), inputs(), x);
  require(x.device() == weight_.device(), "Linear: expected a tensor on {}, got {}",
          weight_.device(), x);
  Shape shape = x.shape();
  shape[-1] = weight_.shape(0);
  if (packed_ == nullptr) {
    const Tensor y = matmul_rows(x, transpose(weight_));
    return bias_.defined() ? y + bias_ : y;
  }
  if (is_traced(x)) [[unlikely]] {
    return trace_one(
        broadcasting({
            .name = "Linear",
            .run = [self = *this](Inputs in) { return self(in[0]); },
            .gradient = [self = *this](
                            const Backward& b) { return matmul_rows(b.gradient(), self.weight()); },
            .primitive = primitive::Linear{packed_},
            .result = TensorSpec(shape),
        }),
        {x});
  }
  WorkBudget::spend(static_cast<double>(x.size()) * static_cast<double>(shape[-1]));
  Tensor y = Tensor::empty(shape, DType::float32, x.device());
  if (y.size() == 0) return y;
  const Tensor rows = x.contiguous();
  const int64_t count = rows.size() / inputs();
  for_row_blocks(count, weight_.size(), [&](int64_t first, int64_t size) {
    const auto block = [&](const Tensor& all) {
      return size == count ? all : slice(reshape(all, {count, -1}), 0, first, first + size);
    };
    packed_->run(block(rows), block(y));
  });
  return y;
}

Linear::operator Cell() const {
  const CellSpec spec{.input = per_row({weight_.shape(1)}, weight_.dtype()),
                      .output = per_row({weight_.shape(0)}, weight_.dtype())};
  return CellImpl::make<StatelessCell>(spec, *this);
}

Embedding::Embedding(const Tensor& table) {
  require(table.defined() && table.rank() == 2,
          "Embedding: expected a table [vocabulary, width], got {}", table);
  table_ = owned(table).contiguous();
}

Tensor Embedding::operator()(const Tensor& ids) const {
  return with_context("Embedding", [&] { return gather(table_, ids); });
}

Embedding::operator Cell() const {
  const auto look_up = [self = *this](const Tensor& ids) {
    require(ids.rank() == 1, "Embedding: expected one id for each row and step, got rows of {}",
            ids.shape().without_axis(0));
    return self(ids);
  };
  const CellSpec spec{.output = per_row({table_.shape(1)}, table_.dtype())};
  return CellImpl::make<StatelessCell>(spec, look_up);
}

}  // namespace nestrnn
