// How each search chooses its next tokens from the decoder's logits. The steps run as plans, which
// hold no weights, so all searches in the process share them.
#pragma once

#include <limits>

#include "graph/internal/executor.h"
#include "nestrnn/nest/fields.h"

namespace nestrnn::internal {

/// The log-probability of what can't happen.
inline constexpr double kImpossible = -std::numeric_limits<double>::infinity();

/// What is known of each hypothesis so far. Each field has a value for each row of the decoder.
struct Hypotheses {
  Tensor log_probability;
  Tensor score;
  Tensor steps;
  Tensor ended;
  NESTRNN_FIELDS(Hypotheses, log_probability, score, steps, ended)
};

struct SearchStep {
  Hypotheses hypotheses;
  Tensor ids;
  /// Only for a beam search: the parent's row minus the hypothesis's row, and whether all the
  /// hypotheses of the beam have ended.
  Tensor parent_offsets{};
  Tensor all_ended{};
};

/// The steps of one search, whose logits are [rows, vocabulary].
class SearchSteps {
 public:
  explicit SearchSteps(int64_t end_token, double length_penalty = 0)
      : end_token_(end_token), length_penalty_(length_penalty) {}

  SearchStep greedy(const Tensor& logits, const Hypotheses& old);

  /// Each group of `width` consecutive rows is one beam.
  SearchStep beam(const Tensor& logits, const Hypotheses& old, int64_t width);

 private:
  void make_constants(const Tensor& logits);

  int64_t end_token_;
  double length_penalty_;
  Tensor end_;        // int64 [1, 1]
  Tensor penalty_;    // [1, 1]
  Tensor after_end_;  // [1, 1, vocabulary]: the log-probabilities once a hypothesis has ended
  graph::Executor executor_;
};

}  // namespace nestrnn::internal
