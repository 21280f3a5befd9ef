#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "core/internal/backend.h"
#include "core/internal/large_blocks.h"
#include "nestrnn/serve/session.h"
#include "rnn/internal/run.h"

namespace nestrnn::internal {

/// What stands behind a Session. Only `prepare_plan` compiles.
class SessionImpl {
 public:
  SessionImpl(const Model& model, const SessionOptions& options);

  /// Any thread may call it, even during a run.
  void prepare_plan(const Nest<Tensor>& inputs, int leading_axes) const;

  void run_into(RnnResult& result, const Nest<Tensor>& inputs, const RnnOptions& options);

  /// As `run_on_rows`, after which `write_state` finishes the step on the CPU.
  bool run_on_rows(RnnResult& result, const Nest<Tensor>& inputs, const Tensor& lengths,
                   const graph::StateRows& state);
  void write_state(const graph::StateRows& state) const { workspace_.stepper.write_state(state); }

 private:
  template <class Work>
  void run_call(const Nest<Tensor>& inputs, const Work& work);

  Cell cell_;
  std::optional<void*> cuda_stream_;
  std::optional<std::chrono::milliseconds> time_limit_;
  std::unique_ptr<DeviceQueue> queue_;  // for the GPU of the last call that used one
  Device queue_device_;
  Workspace workspace_;
  LargeBlocks blocks_;
};

}  // namespace nestrnn::internal
