// Losses and optimisers, enough to adapt a model with `value_and_grad`.
#pragma once

#include <cstdint>
#include <variant>

#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

/// Which steps a loss counts, and the order of its axes.
struct LossOptions {
  /// As in `dynamic_rnn`. Steps past a row's length don't count, and may hold anything.
  Tensor lengths{};
  bool time_major = true;  ///< Whether tensors are [T, B, ...], or else [B, T, ...].
};

/// The mean squared error over the elements of the steps within each row's length, or 0 if there
/// are no such steps. `predictions` and `targets` are [T, B, ...].
Tensor mean_squared_error(const Tensor& predictions, const Tensor& targets,
                          const LossOptions& options = {});

/// The mean of -log softmax(logits)[id] over the steps within each row's length, or 0 if there are
/// no such steps. `logits` is [T, B, V], and `ids` is integers [T, B].
Tensor cross_entropy(const Tensor& logits, const Tensor& ids, const LossOptions& options = {});

/// Scales all the leaves by one factor, if needed, so that their joint L2 norm is at most
/// `max_norm`.
Nest<Tensor> clip_by_global_norm(const Nest<Tensor>& gradients, double max_norm);

/// Stochastic gradient descent: velocity = momentum * velocity + gradient; parameter -=
/// learning_rate * velocity.
struct Sgd {
  double learning_rate = 0.01;  ///< Above 0.
  double momentum = 0;          ///< The decay of the velocity, in [0, 1).
};

/// The Adam method. As in TensorFlow, `epsilon` is not corrected for bias.
struct Adam {
  double learning_rate = 0.001;  ///< Above 0.
  double beta1 = 0.9;            ///< The decay of the gradient's moving average, in [0, 1).
  double beta2 = 0.999;          ///< The decay of the squared gradient's average, in [0, 1).
  double epsilon = 1e-7;         ///< Added to the denominator; above 0.
};

/// An optimisation method with its running averages. Use it from one thread at a time.
class Optimizer {
 public:
  /// Throws if a setting of `method` is out of range.
  explicit Optimizer(const std::variant<Sgd, Adam>& method);

  /// The parameters after one step. A leaf whose gradient is None stays as it is.
  Nest<Tensor> step(const Nest<Tensor>& parameters, const Nest<Tensor>& gradients);

 private:
  std::variant<Sgd, Adam> method_;
  int64_t steps_ = 0;
  Nest<Tensor> means_;
  Nest<Tensor> squares_;
};

}  // namespace nestrnn
