#include "io/src/onnx/translate.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "core/internal/budgets.h"
#include "core/internal/flush_denormals.h"
#include "core/internal/trace.h"
#include "io/src/names.h"
#include "io/src/onnx/dtypes/exact_sums.h"
#include "io/src/onnx/dtypes/layer_precision.h"
#include "io/src/onnx/schedule.h"
#include "rnn/internal/originals.h"

namespace nestrnn::internal::onnx {
namespace {

// The values that one graph defines.
struct Scope {
  Scope* outer;
  std::unordered_map<std::string_view, Source> entries{};
  std::unordered_map<std::string_view, int64_t> readers{};  // counts the untranslated readers

  Source& at(std::string_view name) {
    for (Scope* scope = this; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->entries.find(name); found != scope->entries.end())
        return found->second;
    }
    fail(ErrorCode::bad_file, "the value '{}' is missing: nothing makes it", printable(name));
  }

  void define(std::string_view name, const Tensor& constant) { entries[name] = {{constant}}; }
};

void check_counts(const NodeProto& proto, const Operator& op) {
  const size_t count = proto.inputs.size();
  require(count >= op.inputs && count - op.inputs <= op.optional_inputs,
          "expected {}{} inputs, got {}", op.optional_inputs > 0 ? "at least " : "", op.inputs,
          count);
  for (size_t i = 0; i < op.inputs; ++i)
    require(!proto.inputs[i].empty(), "input {} is missing", i);
  for (size_t i = op.outputs; i < proto.outputs.size(); ++i) {
    if (!proto.outputs[i].empty())
      fail(ErrorCode::unsupported, "its output {} is not supported", i);
  }
}

class Translator {
 public:
  Translator(const ModelProto& model, Target target, const Limits& limits)
      : model_(model), target_(target), bytes_left_(limits.max_bytes - model.bytes) {}

  size_t slots() const { return slots_; }

  // For a subgraph, `owner` is the step that runs it.
  BoundGraph translate(const GraphProto& graph, Scope* outer, const BoundNode* owner = nullptr) {
    const std::vector<const NodeProto*> nodes = schedule(graph);
    Scope scope{outer};
    for (const ValueProto& output : graph.outputs) ++scope.readers[output.name];
    for (const NodeProto* node : nodes) {
      for (const std::string_view name : names_read(*node)) ++scope.readers[name];
    }
    for (const auto& [name, tensor] : graph.initializers) scope.define(name, tensor);

    BoundGraph bound;
    for (const ValueProto& input : graph.inputs) {
      const size_t i = bound.inputs.size();
      Influence influence = owner == nullptr ? influence_of(i) : owner->influence;
      // A loop's integer counters are influenced only by their initial values.
      if (owner != nullptr && i < owner->inputs.size() && !is_floating(input.spec.dtype()))
        influence = owner->inputs[i].influence;
      bound.inputs.push_back(new_slot(scope, input.name, influence));
    }
    for (const NodeProto* node : nodes) {
      std::optional<BoundNode> step = with_context(node->label(), [&] {
        Deadline::check();
        return translate_node(*node, scope);
      });
      if (!step) continue;
      if (outer == nullptr) step->node = static_cast<int>(node - graph.nodes.data());
      bound.steps.push_back(*std::move(step));
    }
    for (const ValueProto& output : graph.outputs) {
      bound.outputs.push_back(scope.at(output.name));
      bound.outputs.back().is_last_use = finish_reading(scope, output.name) != kNoSlot;
    }
    return bound;
  }

 private:
  int new_slot(Scope& scope, std::string_view name, Influence influence) {
    if (name.empty() || !scope.readers.contains(name)) return kNoSlot;
    scope.entries[name] = {.slot = static_cast<int>(slots_), .influence = influence};
    return static_cast<int>(slots_++);
  }

  // Counts one reader as done. Returns the value's slot if this graph defined the value and no
  // reader is left; otherwise kNoSlot.
  static int finish_reading(Scope& scope, std::string_view name) {
    if (--scope.readers[name] > 0) return kNoSlot;
    const auto own = scope.entries.extract(name);
    return own ? own.mapped().slot : kNoSlot;
  }

  Target target_of(const NodeProto& proto, const BoundNode& step) {
    Target target = target_;
    if (proto.attributes.contains(kExactSums)) target.allows_winograd = false;
    if (!target.device.is_cpu()) return target;
    if (target.precision != Precision::float32) {
      target.precision = precision_for(proto, step.inputs, target.precision, weights_);
    } else if (model_.is_quantized && prefers_int8(proto, step.inputs, weights_)) {
      target.precision = Precision::int8;
    }
    return target;
  }

  // Empty if the node was constant-folded.
  std::optional<BoundNode> translate_node(const NodeProto& proto, Scope& scope) {
    const Operator& op = *find_operator(proto.op);
    check_counts(proto, op);
    BoundNode step{{}, {}, {}, {}, {}, op.data_inputs, proto.op, proto.label()};
    for (const std::string& name : proto.inputs)
      step.inputs.push_back(name.empty() ? Source() : scope.at(name));
    if (proto.op != "Shape" && proto.op != "Size") {
      for (const std::string_view name : names_read(proto))
        step.influence |= scope.at(name).influence;
    }
    const auto is_known = [](const Source& source) { return source.slot == kNoSlot; };
    const bool folds = op.folds && std::ranges::all_of(step.inputs, is_known);

    if (!folds) share_weights(proto, step, scope);
    SharedWeights temporary;  // a folded node has another target, and its weights need not be kept
    Node node(proto, step.inputs, model_.opset, folds ? Target() : target_of(proto, step),
              folds ? temporary : weights_, [&](const GraphProto& graph) {
                step.has_subgraphs = true;
                return translate(graph, &scope, &step);
              });
    step.function = op.make(node);
    node.accept(kExactSums);
    node.refuse_unused_attributes();
    const bool is_folded = folds && fold(proto, step, scope);

    for (const std::string_view name : names_read(proto)) {
      if (const int read = scope.at(name).slot; read != kNoSlot) step.reads.push_back(read);
      const int slot = finish_reading(scope, name);
      if (slot != kNoSlot) step.releases.push_back(slot);
    }
    if (is_folded) return std::nullopt;
    mark_last_uses(step);
    for (const size_t i : node.packed_inputs()) {
      Tensor& constant = step.inputs[i].constant.tensor;
      if (target_.drops_packed_inputs) constant = shape_only(constant.to(target_.device));
    }
    for (size_t i = 0; i < std::min(step.inputs.size(), op.data_inputs); ++i) {
      Tensor& constant = step.inputs[i].constant.tensor;
      if (constant.defined() && is_floating(constant.dtype()) &&
          constant.device() != target_.device)
        constant = weights_.packed({constant}, "on the device",
                                   [&] { return constant.to(target_.device); });
    }
    for (const std::string& name : proto.outputs)
      step.outputs.push_back(new_slot(scope, name, step.influence));
    return step;
  }

  void share_weights(const NodeProto& proto, BoundNode& step, Scope& scope) {
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      Tensor& constant = step.inputs[i].constant.tensor;
      if (constant.defined() && is_floating(constant.dtype()))
        constant = scope.at(proto.inputs[i]).constant.tensor = weights_.intern(constant);
    }
  }

  // Skips a node with a subgraph, which may read the same value again.
  static void mark_last_uses(BoundNode& step) {
    if (step.has_subgraphs) return;
    std::ranges::sort(step.releases);
    std::unordered_map<int, int> uses;
    for (const Source& source : step.inputs) ++uses[source.slot];
    for (Source& source : step.inputs)
      source.is_last_use =
          uses[source.slot] == 1 && std::ranges::binary_search(step.releases, source.slot);
  }

  bool fold(const NodeProto& proto, BoundNode step, Scope& scope) {
    Frame frame{std::vector<Value>(proto.outputs.size())};
    step.outputs.resize(proto.outputs.size());
    std::iota(step.outputs.begin(), step.outputs.end(), 0);
    try {
      const MemoryBudget budget(bytes_left_);
      Call call(step, frame);
      if (Tensor first = step.function(call); first.defined()) call.set(0, {first});
    } catch (const Error& error) {
      // A branch that always fails is not an error unless it is taken.
      if (scope.outer != nullptr && error.code() == ErrorCode::invalid_argument) return false;
      throw;
    }
    for (size_t i = 0; const std::string& name : proto.outputs) {
      const Tensor& result = frame.slots[i++].tensor;
      if (!result.defined() || name.empty()) continue;
      if (proto.op != "Constant") bytes_left_ -= byte_size(result);
      if (bytes_left_ < 0)
        fail(ErrorCode::limit_exceeded, "its result {} would pass the limit (max_bytes)", result);
      scope.define(name, result.contiguous());
    }
    return true;
  }

  const ModelProto& model_;
  Target target_;
  SharedWeights weights_;
  int64_t bytes_left_;
  size_t slots_ = 0;
};

}  // namespace

Translation translate(const ModelProto& model, Target target, const Limits& limits) {
  if (const std::vector<std::string> missing = unsupported_in(model); !missing.empty())
    fail(ErrorCode::unsupported, "not supported: {}", list_names(missing, 100));
  const KeepOriginals originals(target.keeps_originals);
  Translator translator(model, target, limits);
  BoundGraph bound = translator.translate(model.graph, nullptr);
  return {std::move(bound),
          translator.slots(),
          target.device,
          limits.max_iterations,
          {limits.max_run_bytes, limits.max_operations}};
}

void evaluate_model(const Translation& translation, Frame& frame, Values& values) {
  const FlushDenormals flush;
  frame.slots.resize(translation.slots);
  frame.device = translation.device;
  frame.iterations_left = translation.max_iterations;
  frame.limits = translation.limits;
  frame.is_recording =
      std::ranges::any_of(values, [](const Value& x) { return is_recorded(x.tensor); });
  frame.unrolled_nodes = 0;
  ++frame.runs;
  try {
    evaluate(translation.graph, frame, values);
  } catch (...) {
    frame.slots.clear();
    throw;
  }
}

}  // namespace nestrnn::internal::onnx
