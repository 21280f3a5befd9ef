// A masked signal looks much like a gated state, and names can mislead. So one input is set aside
// as the signal (the model's main input), data flow pairs the inputs that it can, and names pair
// the rest, unless the names contradict the data flow.
#include "io/src/onnx/find_state.h"

#include <algorithm>
#include <tuple>

#include "core/internal/check.h"
#include "io/src/onnx/data_flow.h"
#include "io/src/onnx/port_names.h"
#include "nestrnn/nest/specs.h"

namespace nestrnn::internal::onnx {
namespace {

constexpr size_t kMaxPorts = 1024;  // since the search takes more than quadratic time

struct Output {
  const ValueProto* port;
  PortName name;
  bool is_used_further;
  bool is_taken;
  int sources = 0;  // the inputs that reach it
};

struct Input {
  const ValueProto* port;
  PortName name;
  DataFlow::Reach reach;
  bool is_optional;
  bool is_signal;
  std::vector<size_t> compatible{};  // the outputs that could feed it
  const Output* partner = nullptr;
};

// The one item that passes the test, or null.
template <class Items, class Test>
auto* find_unique(Items& items, const Test& test) {
  return std::ranges::count_if(items, test) == 1 ? &*std::ranges::find_if(items, test) : nullptr;
}

class Search {
 public:
  Search(const ModelProto& model, std::span<const StatePair> known,
         const std::map<std::string, int64_t>& context)
      : has_pairs_(!known.empty()) {
    const DataFlow flow(model);
    for (const ValueProto& port : model.graph.outputs) {
      outputs_.push_back({&port, PortName(port.name), flow.is_used_further(outputs_.size()),
                          std::ranges::count(known, port.name, &StatePair::output) > 0});
    }
    for (const auto* ports : {&model.graph.inputs, &model.optional_inputs}) {
      for (const ValueProto& port : *ports) {
        Input input{&port,
                    PortName(port.name),
                    {},
                    ports == &model.optional_inputs,
                    context.contains(port.name)};
        add(std::move(input), flow, std::ranges::count(known, port.name, &StatePair::input) > 0);
      }
    }
  }

  FoundState run() {
    set_signal_aside();
    pair_by_flow();
    if (!names_contradict_flow()) pair_by_name();
    pair_by_flow();
    FoundState found;
    for (const Input& input : inputs_) {
      if (input.partner != nullptr) {
        found.pairs.push_back({input.port->name, input.partner->port->name});
      } else if (is_ambiguous(input)) {
        found.ambiguities.push_back({input.port->name, choices_for(input)});
      }
    }
    return found;
  }

 private:
  void add(Input input, const DataFlow& flow, bool is_known) {
    for (size_t o = 0; o < outputs_.size(); ++o) {
      if (is_compatible(input.port->spec, outputs_[o].port->spec)) input.compatible.push_back(o);
    }
    if (input.is_optional && input.compatible.empty()) return;
    input.reach = flow.from_input(input.port->name);
    // Most optional inputs are weights.
    const auto is_evident = [&](size_t o) {
      return (input.reach.outputs[o] == kCopied && input.port->spec == outputs_[o].port->spec) ||
             (!input.name.stem.empty() && input.name.stem == outputs_[o].name.stem);
    };
    if (input.is_optional && std::ranges::none_of(input.compatible, is_evident)) return;
    for (size_t o = 0; o < outputs_.size(); ++o)
      outputs_[o].sources += input.reach.outputs[o] != kUnreached ? 1 : 0;
    require(inputs_.size() < kMaxPorts, "too many inputs to search for state; name the pairs");
    if (!is_known) inputs_.push_back(std::move(input));
  }

  bool can_take(const Input& input, size_t o) const {
    return input.partner == nullptr && !outputs_[o].is_taken &&
           std::ranges::binary_search(input.compatible, o);
  }

  void pair(Input& input, size_t o) {
    input.partner = &outputs_[o];
    outputs_[o].is_taken = true;
    has_pairs_ = true;
  }

  // The unpaired output that data flow alone shows to feed this input. The two must be nearer to
  // each other than to any rival, and the signal counts as a rival.
  std::optional<size_t> by_flow(const Input& input) const {
    const std::vector<Distance>& distances = input.reach.outputs;
    Distance least = kUnreached;
    for (const size_t o : input.compatible) {
      if (can_take(input, o)) least = std::min(least, distances[o]);
    }
    const size_t* nearest = find_unique(
        input.compatible, [&](size_t o) { return can_take(input, o) && distances[o] == least; });
    if (nearest == nullptr || least == kUnreached) return std::nullopt;
    const size_t o = *nearest;
    const auto is_rival = [&](const Input& other) {
      return &other != &input && can_take(other, o) && other.reach.outputs[o] <= least;
    };
    // An output that depends on only one input may be the next stage of a shift register.
    if (outputs_[o].sources < 2 || std::ranges::any_of(inputs_, is_rival)) return std::nullopt;
    // An LSTM written as elementary ops computes its h from its c.
    const auto is_cell_state = [&](const Input& other) {
      return other.partner != nullptr && other.reach.outputs[o] == kActivated &&
             other.port->spec == input.port->spec &&
             distances[other.partner - outputs_.data()] < 2 * kMixed;
    };
    const bool is_state = least == kCopied || (least == kGated && outputs_[o].is_used_further) ||
                          (least < 2 * kMixed && std::ranges::any_of(inputs_, is_cell_state));
    return is_state ? nearest[0] : std::optional<size_t>();
  }

  // The only output with this input's name stem, provided that no other input has that stem.
  std::optional<size_t> by_name(const Input& input) const {
    for (const auto stem : {&PortName::stem, &PortName::loose_stem}) {
      const auto is_alike = [&](const auto& port) { return port.name.*stem == input.name.*stem; };
      const size_t* o =
          find_unique(input.compatible, [&](size_t at) { return is_alike(outputs_[at]); });
      if (!input.name.stem.empty() && o != nullptr && find_unique(inputs_, is_alike) != nullptr)
        return *o;
    }
    return std::nullopt;
  }

  // The signal reaches the most outputs, looks least like state, and tends to come first.
  void set_signal_aside() {
    const auto signal_rank = [&](const Input& input) {
      const TensorSpec& spec = input.port->spec;
      int reached = 0;
      for (size_t o = 0; o < outputs_.size(); ++o)
        reached += outputs_[o].sources > 1 && input.reach.outputs[o] != kUnreached ? 1 : 0;
      return std::tuple(!input.is_signal, input.is_optional, input.reach.starts_recurrence,
                        spec.has_rank() && spec.shape().rank() == 0, -reached,
                        by_flow(input).has_value(), input.name.suggests_state);
    };
    const auto signal = std::ranges::min_element(inputs_, {}, signal_rank);
    if (signal == inputs_.end()) return;
    signal->is_signal = true;
    signal_ = &*signal;
  }

  void pair_by_flow() {
    for (bool has_changed = true; has_changed;) {
      has_changed = false;
      for (Input& input : inputs_) {
        const std::optional<size_t> o = input.is_signal ? std::nullopt : by_flow(input);
        // A second signal, such as an echo's reference, may be masked on its way to an output.
        if (!o || (input.name.suggests_signal && input.reach.outputs[*o] != kCopied)) continue;
        pair(input, *o);
        has_changed = true;
      }
    }
  }

  bool names_contradict_flow() const {
    return std::ranges::any_of(inputs_, [&](const Input& input) {
      const std::optional<size_t> o = by_name(input);
      if (!o) return false;
      if (input.partner != nullptr) return input.partner != &outputs_[*o];
      return std::ranges::count(inputs_, &outputs_[*o], &Input::partner) > 0;
    });
  }

  void pair_by_name() {
    for (Input& input : inputs_) {
      const std::optional<size_t> o = by_name(input);
      if (!o || !can_take(input, *o) || input.is_signal) continue;
      // A second signal, such as right_in and right_out beside left_in and left_out.
      const bool is_like_signal =
          input.name.suggests_signal ||
          (input.port->spec == signal_->port->spec && by_name(*signal_).has_value());
      if (!is_like_signal || is_surely_state(input)) pair(input, *o);
    }
    // Two names with different stems may still both suggest state.
    for (Input& input : inputs_) {
      const size_t* o = find_unique(input.compatible, [&](size_t at) {
        return can_take(input, at) && outputs_[at].name.suggests_state;
      });
      const auto wants_it = [&](const Input& other) {
        return !other.is_signal && can_take(other, *o);
      };
      if (o != nullptr && is_surely_state(input) && find_unique(inputs_, wants_it) == &input)
        pair(input, *o);
    }
  }

  static bool is_surely_state(const Input& input) {
    return input.name.suggests_state || input.reach.starts_recurrence;
  }

  bool is_ambiguous(const Input& input) const {
    const size_t* sole =
        find_unique(input.compatible, [&](size_t o) { return can_take(input, o); });
    if (input.is_signal || input.is_optional || choices_for(input).empty()) return false;
    if (is_surely_state(input)) return true;
    if (input.name.suggests_signal) return false;
    // The last unpaired output is the model's result, unless the graph only accumulates.
    if (sole == nullptr || std::ranges::count(outputs_, false, &Output::is_taken) > 1) return true;
    return !has_pairs_ && input.reach.outputs[*sole] < 2 * kMixed;
  }

  std::vector<std::string> choices_for(const Input& input) const {
    std::vector<size_t> order = input.compatible;
    std::ranges::sort(order, {}, [&](size_t o) { return std::pair(input.reach.outputs[o], o); });
    std::vector<std::string> names;
    for (const size_t o : order) {
      if (can_take(input, o)) names.push_back(outputs_[o].port->name);
    }
    return names;
  }

  std::vector<Input> inputs_;
  std::vector<Output> outputs_;
  const Input* signal_ = nullptr;
  bool has_pairs_;
};

}  // namespace

FoundState find_state(const ModelProto& model, std::span<const StatePair> known,
                      const std::map<std::string, int64_t>& context) {
  require(model.graph.outputs.size() <= kMaxPorts,
          "too many outputs to search for state; name the pairs");
  return Search(model, known, context).run();
}

std::string list_ambiguities(const FoundState& found) {
  constexpr size_t kMaxChoices = 6;
  std::string text;
  for (const auto& [input, outputs] : found.ambiguities) {
    for (size_t i = 0; i < std::min(outputs.size(), kMaxChoices); ++i) {
      if (!text.empty()) text += i > 0 ? " or " : "; ";
      text += printable(input + "=" + outputs[i]);
    }
    if (outputs.size() > kMaxChoices)
      text += fmt::format(" or {} more", outputs.size() - kMaxChoices);
  }
  return text;
}

}  // namespace nestrnn::internal::onnx
