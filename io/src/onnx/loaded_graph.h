#pragma once

#include <list>
#include <mutex>

#include "core/internal/large_blocks.h"
#include "io/src/onnx/lower.h"

namespace nestrnn::internal::onnx {

using Tensors = detail::SmallVector<Tensor>;

/// What stands behind a Graph.
struct LoadedGraph {
  LoadedGraph(const std::filesystem::path& path, const LoadOptions& options);

  static const std::shared_ptr<const LoadedGraph>& of(const Graph& graph);

  /// Both lists are in the order of the ports. An input is None only if it is carried state, and
  /// then means zeros.
  Tensors call(std::span<const Tensor> values, const Watcher& watcher = {}) const;

  bool is_carried(size_t input) const { return input >= inputs.size() - carried; }

  Lowered lowered;
  std::vector<GraphPort> inputs;
  std::vector<GraphPort> outputs;
  std::vector<std::vector<std::string>> axis_names;  // for each input
  std::vector<StatePair> state;
  size_t carried = 0;  // the last inputs and outputs, which are state that the file hides
  std::string description;
  std::string fingerprint;

 private:
  struct Scratch {
    LargeBlocks blocks{};
    Frame frame{};
  };

  // One for each call that has been under way at the same time.
  mutable std::mutex mutex_;
  mutable std::list<Scratch> idle_;
};

/// Throws, with the names that there are, if no port has this one. `kind` is "input" or "output".
size_t port_named(const std::vector<GraphPort>& ports, const std::string& name,
                  std::string_view kind);

Cell graph_cell(const std::shared_ptr<const LoadedGraph>& graph);

}  // namespace nestrnn::internal::onnx
