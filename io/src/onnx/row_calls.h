#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "io/src/onnx/loaded_graph.h"

namespace nestrnn::internal::onnx {

/// Calls a graph for many rows, where a row is a whole input for one stream. They share one call if
/// a trial has shown that the graph has a batch axis which no step loses, and which leaves each
/// row's bits as they would be alone. Any thread may use it.
class RowCalls {
 public:
  explicit RowCalls(std::shared_ptr<const LoadedGraph> graph) : graph_(std::move(graph)) {}

  /// Inputs and outputs are [B, ...], in the order of the ports, with B above 0.
  Tensors operator()(std::span<const Tensor> rows) const;

 private:
  /// For each input or output, its batch axis in the graph; kShared for an input that has none.
  using BatchAxes = std::vector<int>;
  static constexpr int kShared = -1;

  struct Layout {
    BatchAxes inputs;
    BatchAxes outputs;
  };

  Tensors in_turn(std::span<const Tensor> rows) const;
  Tensors at_once(std::span<const Tensor> rows, const BatchAxes& inputs,
                  const Watcher& watcher = {}) const;
  bool keeps_rows_apart(std::span<const Tensor> rows, const BatchAxes& inputs) const;
  const std::optional<Layout>& layout_for(std::span<const Tensor> rows) const;
  std::optional<Layout> find_layout(std::span<const Tensor> rows,
                                    const std::vector<BatchAxes>& candidates) const;
  std::optional<Layout> try_layout(std::span<const Tensor> rows, const BatchAxes& inputs) const;

  std::shared_ptr<const LoadedGraph> graph_;
  mutable std::mutex mutex_;
  // By the axes of each input that could be the batch: those that are open, and have size 1.
  mutable std::map<std::vector<BatchAxes>, std::optional<Layout>> layouts_;
};

}  // namespace nestrnn::internal::onnx
