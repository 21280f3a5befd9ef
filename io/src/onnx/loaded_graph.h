#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/internal/large_blocks.h"
#include "graph/internal/executor.h"
#include "graph/internal/plan_cache.h"
#include "io/src/onnx/translate.h"

namespace nestrnn::internal::onnx {

using Tensors = detail::SmallVector<Tensor>;

/// The implementation of Graph.
struct LoadedGraph {
  LoadedGraph(const FileOrBytes& source, const LoadOptions& given);

  /// A variant of `base`, whose first inputs are these optional ones.
  LoadedGraph(const LoadedGraph& base, const std::vector<std::string>& given);

  static Graph load(const FileOrBytes& source, const LoadOptions& options);
  static const std::shared_ptr<const LoadedGraph>& of(const Graph& graph);

  /// The graph as a function of core ops, which runs eagerly or is recorded. Both lists are in the
  /// order of the ports. An input is None only if it is carried state, and then means zeros.
  Tensors evaluate(Inputs values) const;

  /// Like `evaluate`, but uses a compiled plan if there is one.
  Tensors run(Inputs values, const GraphRunOptions& options) const;

  /// The graph that also takes these optional inputs. The last few variants are cached.
  std::shared_ptr<const LoadedGraph> variant(const std::vector<std::string>& given) const;

  bool is_carried(size_t input) const { return input >= inputs.size() - carried; }

  Translation translation;
  std::vector<GraphPort> inputs;     // with the sizes that `state_shapes` fixes
  std::vector<TensorSpec> declared;  // for each input, what a call may give
  std::vector<GraphPort> optional_inputs;
  std::vector<GraphPort> outputs;
  std::vector<std::vector<std::string>> axis_names;  // for each input
  std::vector<StatePair> state;
  size_t carried = 0;    // how many of the last inputs and outputs carry_state added
  Arrays initial_state;  // as in Carried, for any state input
  std::map<std::string, Shape> row_shapes;  // as `Carried::shapes`
  Timing timing;
  std::vector<std::string> uncarried;  // as in Graph
  std::string description;
  std::string fingerprint;
  ModelMetadata metadata;

 private:
  struct Scratch {
    LargeBlocks blocks{};
    Frame frame{};
    graph::Executor executor{};
    std::unique_ptr<ThreadPool> pool{};
  };

  // What a variant is made from.
  struct Original {
    ModelProto model;
    Target target;
    Limits limits;
  };
  using Variant = std::pair<std::vector<std::string>, std::shared_ptr<const LoadedGraph>>;

  bool add_state(ModelProto& model, const LoadOptions& options);
  void compile(ModelProto& model, Target target, const Limits& limits);
  void fix_state_shapes(const std::map<std::string, Shape>& shapes);
  void check_inputs(Inputs values) const;
  graph::Function as_function() const;
  Tensors evaluate_nodes(Inputs values) const;
  std::shared_ptr<const graph::Plan> plan_for(Inputs values, int threads) const;
  template <class Action>
  Tensors with_scratch(const Action& action) const;

  std::optional<graph::PlanCache> plans_;
  // Unused scratch memory: as many entries as there have been concurrent calls.
  mutable std::mutex mutex_;
  mutable std::list<Scratch> idle_;

  std::optional<Original> original_;     // only if optional inputs may be given
  mutable std::list<Variant> variants_;  // most recently used first
};

/// The index of the port with this name. If there is none, it throws and lists the ports. `kind` is
/// "input" or "output".
size_t port_named(const std::vector<GraphPort>& ports, const std::string& name,
                  std::string_view kind);

Cell graph_cell(const std::shared_ptr<const LoadedGraph>& graph);

}  // namespace nestrnn::internal::onnx
