// Losses and optimisers, enough to adapt a model with `value_and_grad`.
#pragma once

#include <cstdint>
#include <variant>

#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

struct LossOptions {
  /// As in `dynamic_rnn`. Steps past a row's length don't count, and may hold anything.
  Tensor lengths{};
  bool time_major = true;
};

/// The mean over the elements of the steps that count, or 0 if none does. Both are [T, B, ...].
Tensor mean_squared_error(const Tensor& predictions, const Tensor& targets,
                          const LossOptions& options = {});

/// The mean of -log softmax(logits)[id], likewise, for logits [T, B, V] and integer ids [T, B].
Tensor cross_entropy(const Tensor& logits, const Tensor& ids, const LossOptions& options = {});

/// Scales all the leaves alike, if that is needed to bring their joint norm down to `max_norm`.
Nest<Tensor> clip_by_global_norm(const Nest<Tensor>& gradients, double max_norm);

/// velocity = momentum * velocity + gradient; parameter -= learning_rate * velocity.
struct Sgd {
  double learning_rate = 0.01;
  double momentum = 0;
};

/// As in TensorFlow, `epsilon` is not corrected for bias.
struct Adam {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-7;
};

/// A method, and what it remembers of the steps so far. One thread at a time.
class Optimizer {
 public:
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
