// Recurrent models in ONNX files.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nestrnn/core/spec.h"
#include "nestrnn/io/arrays.h"
#include "nestrnn/io/load_options.h"
#include "nestrnn/io/metadata.h"
#include "nestrnn/io/timing.h"
#include "nestrnn/rnn/cell.h"

namespace nestrnn {

namespace internal::onnx {
struct LoadedGraph;
}

/// An input or output, as the file declares it.
struct GraphPort {
  std::string name;  ///< The name in the ONNX file.
  TensorSpec spec;   ///< The dtype and shape. A dynamic dimension is `kUnknown`.
};

/// Options for `Graph::run`.
struct GraphRunOptions {
  /// A call that runs longer than this throws limit_exceeded at its next node.
  std::optional<std::chrono::milliseconds> time_limit{};

  /// The most threads that a call may use, including the caller's. Results are bit-identical for
  /// any number.
  int threads = 1;
};

/// An ONNX graph, ready to run. It is an immutable, cheap handle that threads may share.
class Graph {
 public:
  /// Loads an ONNX file. If the file uses unsupported operators or dtypes, the error lists them
  /// all. The file is not needed afterwards.
  static Graph load(const std::filesystem::path& path, const LoadOptions& options = {});

  /// Like `load`, from the bytes of a file, which are not needed afterwards. The model can't have
  /// external data.
  static Graph load_bytes(std::string_view bytes, const LoadOptions& options = {});

  /// The producer, version and properties that the file records.
  const ModelMetadata& metadata() const;

  /// The inputs, except `bound_inputs`. Any state that `carry_state` added comes last.
  const std::vector<GraphPort>& inputs() const;
  /// The outputs. Any state that `carry_state` added comes last.
  const std::vector<GraphPort>& outputs() const;

  /// The inputs that have a default in the file, and are neither bound nor state. `run` accepts
  /// them, unless `carry_state` carries state. A cell always uses their defaults.
  const std::vector<GraphPort>& optional_inputs() const;

  /// The state pairs: those named in `state`, found by `auto_state`, or added by `carry_state`.
  const std::vector<StatePair>& state() const;

  /// The time axes and delays. Empty unless the graph has carried state.
  const Timing& timing() const;

  /// A message for each recurrence along time whose state is not carried, and so restarts in every
  /// call. The message names the node, and the option that would carry its state.
  std::vector<std::string> uncarried() const;

  /// Runs the graph once, with inputs and outputs on the graph's device. An omitted state input
  /// takes its initial value, or else zeros. The size of each of its dynamic dimensions comes from
  /// `state_shapes`, or else from a dimension of the same name in the other inputs, or else from
  /// their first dynamic dimension.
  Arrays run(const Arrays& inputs, const GraphRunOptions& options = {}) const;

  /// Returns a cell that runs the graph once per step. Its input, output and state are dicts keyed
  /// by the graph's names. One row of a leaf is the graph's tensor for one stream, including any
  /// batch axis of the graph's own, at size 1. Rows are computed independently.
  Cell cell() const;

 private:
  friend struct internal::onnx::LoadedGraph;

  explicit Graph(std::shared_ptr<const internal::onnx::LoadedGraph> loaded)
      : loaded_(std::move(loaded)) {}

  std::shared_ptr<const internal::onnx::LoadedGraph> loaded_;
};

/// A description of an ONNX file, available even if the graph can't be run.
struct GraphSummary {
  int64_t opset = 0;                           ///< The version of the standard operator set.
  std::vector<GraphPort> inputs{};             ///< The inputs that have no default.
  std::vector<GraphPort> outputs{};            ///< The outputs, in the file's order.
  std::vector<std::string> recurrent_nodes{};  ///< A description of each LSTM, GRU and RNN node.
  std::vector<std::string> unsupported{};      ///< The unsupported operators and dtypes, as text.
  std::vector<StatePair> likely_state{};       ///< The pairs that `auto_state` is sure of.
  std::vector<GraphPort> optional_inputs{};    ///< The inputs that have a default.
  ModelMetadata metadata{};                    ///< The producer, version and properties.
};

/// Describes an ONNX file without compiling it. Of the options, only the limits
/// matter.
GraphSummary inspect_graph(const std::filesystem::path& path, const LoadOptions& options = {});

/// Whether the file is ONNX, judged by its first bytes or else by its extension. False if the file
/// can't be read.
bool is_onnx(const std::filesystem::path& path);

}  // namespace nestrnn
