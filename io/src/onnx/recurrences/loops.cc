// Fuses a Loop or Scan whose body is one step of a cell.
#include <algorithm>

#include "io/src/onnx/recurrences/loop_body.h"
#include "io/src/onnx/recurrences/passes.h"

namespace nestrnn::internal::onnx::recurrences {
namespace {

using Result = LoopBody::Result;

struct Where {
  TimeSlice mask;
  const Fact* chosen;
  const Fact* otherwise;
};

// Where(mask, a, b), which tf2onnx writes as Cast(mask) * a + Cast(Not(mask)) * b.
std::optional<Where> match_where(const Fact& value) {
  std::optional<Where> found;
  const auto select = [&](const Fact& flags, const Fact& a, const Fact& b) {
    const std::optional<TimeSlice> mask = time_slice_of(flags);
    if (mask && flags.rank() == 2 && flags.width() == 1) found = {*mask, &a, &b};
    return found.has_value();
  };
  if (value.is("Where")) select(value.input(0), value.input(1), value.input(2));
  match_either_order(value, "Add", [&](const Fact& first, const Fact& second) {
    return match_either_order(first, "Mul", [&](const Fact& on, const Fact& a) {
      return match_either_order(second, "Mul", [&](const Fact& off, const Fact& b) {
        return on.is("Cast") && off.is("Cast") && off.input(0).is("Not") &&
               &off.input(0).input(0) == &on.input(0) && select(on.input(0), a, b);
      });
    });
  });
  return found;
}

// How the fused node gives one of the loop's outputs.
struct Output {
  enum Kind : uint8_t { unchanged, final_h, final_c, steps, held_steps, zeroed_steps };

  size_t index;
  Kind kind;
  const Fact* first = nullptr;  // what held steps start as
};

class LoopMatch {
 public:
  LoopMatch(const NodeProto& node, const LoopBody& body) : node_(node), body_(body) {
    for (const Result& result : body.results()) {
      if (result.first != result.previous) by_previous_[result.previous] = &result;
    }
  }

  bool find_cell(bool fuses_masks) {
    for (const Result& result : body_.results()) {
      if (result.first == result.previous) continue;
      const std::optional<Where> masked_update = match_where(*result.next);
      if (masked_update && !fuses_masks) return false;
      mask_ = masked_update ? std::optional(masked_update->mask) : std::nullopt;
      for (CellStep& step : match_steps(masked_update ? *masked_update->chosen : *result.next)) {
        cell_ = std::move(step);
        if (cell_.h == result.previous) return is_fusable();
      }
    }
    return false;
  }

  // False if the graph reads a loop output that the fused cell can't produce.
  bool classify_outputs(const Facts& facts) {
    for (size_t i = 0; i < node_.outputs.size(); ++i) {
      if (!facts.is_read(node_.outputs[i])) continue;
      const std::optional<Output> output = classify_output(i);
      if (!output) return false;
      outputs_.push_back(*output);
    }
    return true;
  }

  void write(Facts& facts, Rewriter& out) const {
    const Recurrence recurrence{node_.name.empty() ? std::string(cell_.next_h->name) : node_.name,
                                time_major(cell_.x, out),
                                batch_of(cell_.x),
                                initial_value_of(cell_.h),
                                initial_value_of(cell_.c),
                                body_.is_reverse()};
    std::optional<MaskedRecurrence> masked;
    if (mask_) masked.emplace(cell_, recurrence, time_major(*mask_, out), out);
    const Fused fused = masked ? masked->packed() : write_recurrence(cell_, recurrence, out);
    for (const auto& [index, kind, first] : outputs_) {
      const Result& result = body_.results()[index];
      std::string value = fused.y;
      Dims shape = result.next->shape.value_or(Dims());
      if (kind == Output::unchanged) {
        out.replace(node_.outputs[index], std::string(result.first->name));
        continue;
      }
      if (kind == Output::final_h || kind == Output::final_c) {
        value =
            out.add("Squeeze", {kind == Output::final_h ? fused.h : fused.c, out.integers({0})});
      } else {
        if (masked) value = kind == Output::held_steps ? masked->held(*first) : masked->zeroed();
        if (result.axis == 1) value = out.swap_leading_axes(value);
        shape.insert(shape.begin() + result.axis, steps_of(cell_.x));
      }
      out.replace(node_.outputs[index], value);
      facts.define(node_.outputs[index]).shape = shape;
    }
  }

 private:
  static Dim steps_of(const TimeSlice& time_slice) {
    return time_slice.sequence->dim(time_slice.axis);
  }
  static Dim batch_of(const TimeSlice& time_slice) {
    return time_slice.sequence->dim(1 - time_slice.axis);
  }

  static std::string time_major(const TimeSlice& time_slice, Rewriter& out) {
    const std::string name(time_slice.sequence->name);
    return time_slice.axis == 0 ? name : out.swap_leading_axes(name);
  }

  const Fact* initial_value_of(const Fact* state) const {
    return state != nullptr ? by_previous_.at(state)->first : nullptr;
  }

  // If `value` is `update` at unmasked steps, returns what it is at masked steps. Otherwise null.
  const Fact* when_masked(const Fact& value, const Fact* update) const {
    const std::optional<Where> masked_update = match_where(value);
    const bool fits = mask_ && masked_update && is_same_step(masked_update->mask, *mask_) &&
                      masked_update->chosen == update &&
                      value.shape == Dims{batch_of(cell_.x), {cell_.units()}};
    return fits ? masked_update->otherwise : nullptr;
  }

  // Whether `state` is carried, and becomes `update` at each step that is not masked.
  bool carries(const Fact* state, const Fact* update) const {
    const auto found = by_previous_.find(state);
    if (found == by_previous_.end() || state->rank() != 2 || state->width() != cell_.units() ||
        update->rank() != 2)
      return false;
    const Fact& next = *found->second->next;
    return mask_ ? when_masked(next, update) == state : &next == update;
  }

  bool is_fusable() const {
    if (!cell_.gates[0].recurrent.defined() || cell_.bias_rows != 1 ||
        !carries(cell_.h, cell_.next_h) || (cell_.c != nullptr && !carries(cell_.c, cell_.next_c)))
      return false;
    if (mask_ && (body_.is_reverse() || !body_.visits_all(*mask_) ||
                  steps_of(*mask_) != steps_of(cell_.x) || batch_of(*mask_) != batch_of(cell_.x)))
      return false;
    // The body's facts assume that what it carries keeps its shape.
    const auto keeps_shape = [&](const Result& result) {
      return result.first == nullptr || result.previous == cell_.h || result.previous == cell_.c ||
             !result.first->shape || result.next->shape == result.first->shape;
    };
    return body_.visits_all(cell_.x) && std::ranges::all_of(body_.results(), keeps_shape);
  }

  std::optional<Output> classify_output(size_t i) const {
    const Result& result = body_.results()[i];
    if (result.first != nullptr) {
      if (result.previous == result.first) return Output{i, Output::unchanged};
      if (result.previous == cell_.h) return Output{i, Output::final_h};
      if (result.previous == cell_.c) return Output{i, Output::final_c};
      return std::nullopt;
    }
    if (result.is_reverse != body_.is_reverse() || result.axis < 0 || result.axis > 1)
      return std::nullopt;
    if (!mask_ && result.next == cell_.next_h) return Output{i, Output::steps};
    const Fact* otherwise = when_masked(*result.next, cell_.next_h);
    if (otherwise == nullptr) return std::nullopt;
    if (carries(otherwise, cell_.next_h))
      return Output{i, Output::held_steps, initial_value_of(otherwise)};
    if (is_zeros(*otherwise)) return Output{i, Output::zeroed_steps};
    return std::nullopt;
  }

  const NodeProto& node_;
  const LoopBody& body_;
  std::unordered_map<const Fact*, const Result*> by_previous_;  // the values that change
  CellStep cell_;
  std::optional<TimeSlice> mask_;
  std::vector<Output> outputs_;
};

}  // namespace

void fuse_loop(const NodeProto& node, Facts& facts, Rewriter& rewriter, bool fuses_masks) {
  const std::unique_ptr<LoopBody> body = LoopBody::of(node, facts);
  if (body == nullptr) return;
  LoopMatch match(node, *body);
  if (match.find_cell(fuses_masks) && match.classify_outputs(facts)) match.write(facts, rewriter);
}

}  // namespace nestrnn::internal::onnx::recurrences
