#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "core/internal/backend.h"
#include "core/internal/large_blocks.h"
#include "nestrnn/serve/session.h"
#include "rnn/internal/run.h"
#include "serve/src/flush.h"

namespace nestrnn::internal {

/// The implementation of Session. Only the `prepare_` functions compile.
class SessionImpl {
 public:
  SessionImpl(const Model& model, const SessionOptions& options);

  /// Any thread may call these two, even during a run. See rnn/internal/run.h.
  void prepare_plan(const Nest<Tensor>& inputs) const;
  void prepare_for_chunk(const Nest<Tensor>& chunk, Device device) const;

  void run_into(RnnResult& result, const Nest<Tensor>& inputs, const RnnOptions& options);

  /// Runs the batch that `prepare` builds from the inputs. `prepare` is called on the session's
  /// CUDA stream, so that it reads them after the host's earlier work.
  void run_flushed(RnnResult& result, const Nest<Tensor>& inputs, const Nest<Tensor>& state,
                   const std::function<FlushedBatch()>& prepare);

  /// As `run_on_rows` in rnn/internal/run.h. On the CPU, `stepper()` then holds the next state.
  bool run_on_rows(RnnResult& result, const Nest<Tensor>& inputs, const Tensor& lengths,
                   const graph::StateRows& state);
  const graph::Stepper& stepper() const { return workspace_.stepper; }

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
