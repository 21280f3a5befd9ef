#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "nestrnn/rnn/loops.h"
#include "nestrnn/serve/model.h"

namespace nestrnn {

/// The threads, CUDA stream and time limit for a Session's calls.
struct SessionOptions {
  /// The most threads that a call may use, including the caller's. Built-in cells split directions,
  /// rows, units or layers among threads when the work is large enough. Results are bit-identical
  /// for any count.
  int threads = 1;

  /// The host's own `cudaStream_t` for work on a GPU, which must outlive the session; null is the
  /// legacy default stream, as in CUDA. By default the session makes one. Either way, a call
  /// returns when its work has finished.
  std::optional<void*> cuda_stream{};

  /// A call that exceeds this time throws `limit_exceeded` at its next step, or the next node of a
  /// graph. Built-in cells run to their end on a GPU, and inside a compiled plan.
  std::optional<std::chrono::milliseconds> time_limit{};
};

/// Runs a model for one caller at a time. It keeps scratch memory between calls, but no recurrent
/// state: the caller passes the state in and gets the new one back.
class Session {
 public:
  /// Throws if `options.threads` is out of range.
  explicit Session(const Model& model, const SessionOptions& options = {});
  /// Takes over `other`, whose runs then throw.
  Session(Session&& other) noexcept;
  /// Takes over `other`, whose runs then throw.
  Session& operator=(Session&& other) noexcept;
  ~Session();

  /// Runs the model over whole sequences, like `dynamic_rnn`. The results are contiguous.
  RnnResult run(const Nest<Tensor>& inputs, const RnnOptions& options = {});

  /// Like `run`, but writes into `result`. After warm-up, built-in float32 cells allocate nothing
  /// on the CPU.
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
