// One instance of a model: the state of its sequences, and its batches.
#pragma once

#include <exception>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "config.h"

namespace nestrnn::triton {

/// A request. Its tensors are [rows, steps, ...], and a sequence's has one row. They are on the
/// model's GPU if Triton had them on a GPU, and otherwise on the CPU.
struct Job {
  std::string sequence;  // its id, for messages; empty for a stateless request
  bool starts = true;
  bool ends = true;
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;
  std::exception_ptr error;

  std::vector<StreamId> streams;  // one for each row; the instance opens them if `starts`

  int64_t rows() const { return inputs[0].shape(0); }
  int64_t steps() const { return inputs[0].shape(1); }
};

class Instance {
 public:
  Instance(const Model& model, const Config& config);

  const Model& model() const { return model_; }
  bool has_sequences() const { return forget_after_.has_value(); }

  /// Gives each job its outputs or its error. A job that already has an error is not run, but still
  /// starts or ends its sequence, since Triton assumes that it did.
  void run(std::span<Job> jobs);

 private:
  using Batch = std::span<Job* const>;

  StreamId open_stream(Streams& streams);
  void begin(Job& job);
  void end(const Job& job);
  void run_or_bisect(Batch batch) noexcept;
  void run_batch(Batch batch);

  Model model_;
  int64_t capacity_;
  std::optional<std::chrono::milliseconds> forget_after_;
  std::variant<Streams, Session> runner_;  // a session for a model that can't be streamed
  StreamId next_stream_ = 1;               // 0 is never open
};

}  // namespace nestrnn::triton
