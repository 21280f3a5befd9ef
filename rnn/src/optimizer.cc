#include <cmath>

#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "nestrnn/rnn/training.h"

namespace nestrnn {

using namespace internal;

namespace {

void check_fraction(std::string_view name, double value) {
  require(0 <= value && value < 1, "Optimizer: expected a {} from 0 to under 1, got {}", name,
          value);
}

// A running sum, in which None is zero.
Tensor decayed(const Tensor& sum, double decay, const Tensor& term) {
  return sum.defined() ? decay * sum + term : term;
}

}  // namespace

Nest<Tensor> clip_by_global_norm(const Nest<Tensor>& gradients, double max_norm) {
  require(max_norm > 0, "clip_by_global_norm: expected a max_norm above 0, got {}", max_norm);
  Tensor squares;
  for (const Tensor& leaf : gradients.leaves()) {
    if (!leaf.defined()) continue;
    const Tensor wide = cast(leaf, DType::float64);  // in which no square overflows
    squares = decayed(squares, 1, reduce_sum(wide * wide));
  }
  if (!squares.defined()) return gradients;
  const Tensor factor = minimum(max_norm / sqrt(squares), 1);
  return map_structure(
      [&](const Tensor& leaf) { return leaf.defined() ? leaf * cast(factor, leaf.dtype()) : leaf; },
      gradients);
}

Optimizer::Optimizer(const std::variant<Sgd, Adam>& method) : method_(method) {
  const double rate =
      std::visit([](const auto& settings) { return settings.learning_rate; }, method);
  require(rate > 0 && std::isfinite(rate), "Optimizer: expected a learning_rate above 0, got {}",
          rate);
  if (const auto* adam = std::get_if<Adam>(&method)) {
    check_fraction("beta1", adam->beta1);
    check_fraction("beta2", adam->beta2);
    require(adam->epsilon > 0, "Optimizer: expected an epsilon above 0, got {}", adam->epsilon);
  } else {
    check_fraction("momentum", std::get<Sgd>(method).momentum);
  }
}

Nest<Tensor> Optimizer::step(const Nest<Tensor>& parameters, const Nest<Tensor>& gradients) {
  // Work on copies, so that a failure leaves the optimizer unchanged.
  Nest<Tensor> next = parameters;
  Nest<Tensor> means = steps_ > 0 ? means_ : none_like(parameters.structure());
  Nest<Tensor> squares = steps_ > 0 ? squares_ : means;
  check_structure("Optimizer: parameters", means.structure(), parameters.structure());
  check_structure("Optimizer: gradients", parameters.structure(), gradients.structure());
  const auto step = static_cast<double>(steps_ + 1);
  for (size_t i = 0; i < next.leaves().size(); ++i) {
    const Tensor& gradient = gradients.leaves()[i];
    if (!gradient.defined()) continue;
    Tensor& parameter = next.leaves()[i];
    Tensor& mean = means.leaves()[i];
    Tensor& square = squares.leaves()[i];
    if (!spec_of(gradient).accepts(parameter))
      fail_leaf("Optimizer: gradients", gradients, i, describe(parameter));
    if (mean.defined() && !spec_of(mean).accepts(parameter))
      fail_leaf("Optimizer: parameters", parameters, i, describe(mean));
    if (const auto* adam = std::get_if<Adam>(&method_)) {
      mean = decayed(mean, adam->beta1, (1 - adam->beta1) * gradient);
      square = decayed(square, adam->beta2, (1 - adam->beta2) * gradient * gradient);
      const double rate = adam->learning_rate * std::sqrt(1 - std::pow(adam->beta2, step)) /
                          (1 - std::pow(adam->beta1, step));
      parameter = parameter - rate * mean / (sqrt(square) + adam->epsilon);
    } else {
      const Sgd& sgd = std::get<Sgd>(method_);
      mean = decayed(mean, sgd.momentum, gradient);
      parameter = parameter - sgd.learning_rate * mean;
    }
  }
  means_ = std::move(means);
  squares_ = std::move(squares);
  ++steps_;
  return next;
}

}  // namespace nestrnn
