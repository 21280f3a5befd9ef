#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "nestrnn/io/arrays.h"
#include "nestrnn/serve/session.h"

namespace nestrnn {

namespace internal {
class StreamTable;
}

/// Identifies a stream, such as a phone call, a sensor or a user. The host chooses the numbers.
using StreamId = uint64_t;

/// The capacity of a Streams, and how its streams start, run and expire.
struct StreamsOptions {
  /// The most streams that may be open. Their state is reserved at once: on the CPU that takes
  /// address space, and memory only as streams use it.
  int64_t capacity = 10'000;

  /// Closes a stream that has not been opened, stepped or reset for this long, unless it has a
  /// chunk in a batcher.
  std::optional<std::chrono::milliseconds> idle_timeout{};

  /// What a stream starts from, with one row in each leaf, such as the `values()` of a
  /// TrainableInitialState. If the nest or a leaf is None, zeros are used, or a graph's own initial
  /// state.
  Nest<Tensor> initial_state{};

  /// The threads, CUDA stream and time limit for each batch.
  SessionOptions session{};

  /// One NaN in a stream's input usually stays in its state for good. If true, a call that would
  /// put NaN there throws invalid_argument, and the streams keep their earlier state. `step_into`
  /// has written its outputs by then. On a GPU it costs a second wait in each call.
  bool reject_nan = false;
};

/// The state of many live streams of one model, on the model's device. It is a handle: copies share
/// the table, and any thread may use it. A call that throws changes no stream. An id that is not
/// open throws not_found. Calls that read or write state run one at a time. Other calls wait only
/// if their stream is in the running batch.
class Streams {
 public:
  /// Refuses a model that is bidirectional, or has a leaf of state or output with no batch axis.
  /// It logs a warning if the model has recurrences that are `uncarried`.
  explicit Streams(const Model& model, const StreamsOptions& options = {});

  /// The model that the streams run.
  const Model& model() const;

  /// Opens a stream at the initial state. Throws `overloaded` at the capacity, and `already_exists`
  /// if the id is open already.
  void open(StreamId id);
  /// Closes a stream, and drops its state.
  void close(StreamId id);

  /// Returns a stream to the initial state.
  void reset(StreamId id);

  /// Opens `copy` with the present state of `original`.
  void fork(StreamId original, StreamId copy);

  /// Closes the streams that have been idle for at least `idle`, and returns their ids. A stream
  /// that has a chunk in a batcher is not idle.
  std::vector<StreamId> expire(std::chrono::milliseconds idle);

  /// Whether a stream with this id is open.
  bool contains(StreamId id) const;
  /// The number of open streams.
  int64_t size() const;

  /// The number of open streams whose last chunk or import put NaN into their state. On the CPU
  /// this is a running count. On a GPU it scans all the state, between two batches.
  int64_t count_nan() const;

  /// The open streams, with the one that has been idle longest first.
  std::vector<StreamId> ids() const;

  /// Advances distinct streams as one batch. Inputs and outputs are [T, B, ...], with a row for
  /// each id. `lengths` is int32 or int64 [B] for chunks that are padded, or undefined.
  Nest<Tensor> step(std::span<const StreamId> ids, const Nest<Tensor>& inputs,
                    const Tensor& lengths = {});

  /// Like `step`, but writes into `outputs`, by the rules of `Session::run_into`.
  void step_into(Nest<Tensor>& outputs, std::span<const StreamId> ids, const Nest<Tensor>& inputs,
                 const Tensor& lengths = {});

  /// Steps the last chunks, flushes a model that has a delay, and closes the streams. The flush is
  /// k = ceil(`timing().delay` / steps in a call) more calls, so the outputs are [T + k, B, ...],
  /// and row b has `lengths[b]` + k steps. The flush repeats a row's last input, which only matters
  /// for inputs with no time axis. If the model has no such inputs, a row's length may be 0.
  Nest<Tensor> finish(std::span<const StreamId> ids, const Nest<Tensor>& inputs,
                      const Tensor& lengths = {});

  /// Copies the state of these streams, for `write_arrays` or `to_safetensors`. They stay open.
  ArrayFile export_state(std::span<const StreamId> ids) const;
  /// Copies the state of all open streams.
  ArrayFile export_state() const;

  /// Exports the streams and closes them, so that no chunk can run in between.
  ArrayFile export_and_close(std::span<const StreamId> ids);

  /// Opens the exported streams under their own ids, and returns the ids. On failure it opens none.
  /// State that is damaged, or is another model's, throws bad_file.
  std::vector<StreamId> import_state(const ArrayFile& state);

 private:
  friend class internal::StreamTable;

  std::shared_ptr<internal::StreamTable> table_;
};

}  // namespace nestrnn
