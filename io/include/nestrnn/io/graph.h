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
  std::string name;
  TensorSpec spec;
};

struct GraphRunOptions {
  /// A call that has taken so long throws limit_exceeded at its next node.
  std::optional<std::chrono::milliseconds> time_limit{};

  /// The most threads that a call may use, the caller's among them. The results are the same to the
  /// bit.
  int threads = 1;
};

/// An ONNX graph, ready to run. It is an immutable, cheap handle that threads may share.
class Graph {
 public:
  /// Refuses, by name, all that it could not run. The file is not needed afterwards.
  static Graph load(const std::filesystem::path& path, const LoadOptions& options = {});

  /// The same from the bytes of a file, which are not needed afterwards. They can have no external
  /// data.
  static Graph load_bytes(std::string_view bytes, const LoadOptions& options = {});

  const ModelMetadata& metadata() const;

  /// The inputs that are not bound. Both lists end with any state that `carry_state` brought out.
  const std::vector<GraphPort>& inputs() const;
  const std::vector<GraphPort>& outputs() const;

  /// The inputs that have a default in the file, and are neither bound nor state. `run` may be
  /// given them, unless state is carried by `carry_state`. A cell takes their defaults.
  const std::vector<GraphPort>& optional_inputs() const;

  /// The pairs that were named, found, or brought out.
  const std::vector<StatePair>& state() const;

  const Timing& timing() const;

  /// A sentence for each recurrence along time whose state is not carried, and so starts afresh in
  /// every call. It names the node, and the option that would carry it.
  std::vector<std::string> uncarried() const;

  /// One call, with inputs and outputs on the graph's device. A state input that is left out is
  /// its first value, or else zeros. Its open sizes are those of `state_shapes`, or of the same
  /// name in the other inputs, or else the first open size there.
  Arrays run(const Arrays& inputs, const GraphRunOptions& options = {}) const;

  /// A cell whose step is one call. Its input, output and state are dicts by the graph's names, and
  /// a row of each leaf is what the graph takes or gives for one stream, with any batch axis of its
  /// own at size 1. Rows run side by side, and cannot mix.
  Cell cell() const;

 private:
  friend struct internal::onnx::LoadedGraph;

  explicit Graph(std::shared_ptr<const internal::onnx::LoadedGraph> loaded)
      : loaded_(std::move(loaded)) {}

  std::shared_ptr<const internal::onnx::LoadedGraph> loaded_;
};

/// What can be told of a graph, even of one that can't be run.
struct GraphSummary {
  int64_t opset = 0;
  std::vector<GraphPort> inputs{};
  std::vector<GraphPort> outputs{};
  std::vector<std::string> recurrent_nodes{};  ///< For people, as is the next.
  std::vector<std::string> unsupported{};      ///< Operators and dtypes.
  std::vector<StatePair> likely_state{};       ///< The pairs that `auto_state` is sure of.
  std::vector<GraphPort> optional_inputs{};    ///< Those with a default, which `inputs` lacks.
  ModelMetadata metadata{};
};

/// Of the options, only the device and the limits matter.
GraphSummary inspect_graph(const std::filesystem::path& path, const LoadOptions& options = {});

/// By its first bytes, or else by its name. False if it can't be read.
bool is_onnx(const std::filesystem::path& path);

}  // namespace nestrnn
