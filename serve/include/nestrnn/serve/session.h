#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "nestrnn/rnn/loops.h"
#include "nestrnn/serve/model.h"

namespace nestrnn {

struct SessionOptions {
  /// The most threads that a call may use, the caller's among them. Built-in cells share out
  /// directions, rows, units or layers where the work is large enough. The results are the same to
  /// the bit.
  int threads = 1;

  /// The host's own `cudaStream_t` for work on a GPU, which must outlive the session; null is the
  /// legacy default stream, as in CUDA. By default the session makes one. Either way, a call
  /// returns when its work has finished.
  std::optional<void*> cuda_stream{};

  /// A call that has taken so long throws limit_exceeded at its next step, or the next node of a
  /// graph. Built-in cells run to their end on a GPU, and inside a compiled plan.
  std::optional<std::chrono::milliseconds> time_limit{};
};

/// Runs a model for one caller at a time. It keeps scratch memory from call to call, and no state:
/// that is a value, which the caller passes in and gets back.
class Session {
 public:
  explicit Session(const Model& model, const SessionOptions& options = {});
  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// As `dynamic_rnn`. The results are contiguous.
  RnnResult run(const Nest<Tensor>& inputs, const RnnOptions& options = {});

  /// The same, into `result`. Once warm, built-in float32 cells allocate nothing on the CPU.
  ///
  /// - A leaf that is borrowed is written in place, and must have the right dtype and shape. It may
  ///   be the same memory as that leaf of the initial state, and must overlap nothing else.
  /// - Any other leaf is reused if it fits and has no other handle, and is replaced if not.
  ///
  /// A call that throws has changed no tensor's values, unless the GPU itself has failed.
  void run_into(RnnResult& result, const Nest<Tensor>& inputs, const RnnOptions& options = {});

 private:
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace nestrnn
