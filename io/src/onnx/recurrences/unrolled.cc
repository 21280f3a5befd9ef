// Fuses the steps of a cell that an exporter has unrolled.
#include <algorithm>
#include <cstdlib>

#include "io/src/onnx/recurrences/passes.h"

namespace nestrnn::internal::onnx::recurrences {
namespace {

// Steps in the order in which they run, each taking the state of the one before.
using Chain = std::vector<CellStep>;

int64_t index_of(const CellStep& step) { return step.x.index.value_or(0); }
Dim batch_of(const CellStep& step) { return step.x.sequence->dim(1 - step.x.axis); }

bool continues(const Chain& chain, const CellStep& step) {
  const CellStep& last = chain.back();
  const int64_t stride = index_of(step) - index_of(last);
  return step.h == last.next_h && step.c == last.next_c && step.x.sequence == last.x.sequence &&
         step.x.axis == last.x.axis && std::abs(stride) == 1 &&
         (chain.size() == 1 || stride == index_of(chain[1]) - index_of(chain[0])) &&
         is_same_cell(last, step);
}

std::vector<Chain> find_chains(std::span<const NodeProto* const> nodes, const Facts& facts) {
  std::vector<Chain> chains;
  std::unordered_map<const Fact*, std::vector<size_t>> ending_at;
  for (const NodeProto* node : nodes) {
    if (node->outputs.size() != 1 || node->op == "Identity") continue;
    for (CellStep& step : match_steps(facts[node->outputs[0]])) {
      if (step.bias_rows != 1 && Dim{step.bias_rows} != batch_of(step)) continue;
      size_t index = chains.size();
      for (const size_t open : ending_at[step.h]) {
        if (continues(chains[open], step)) index = open;
      }
      if (index == chains.size()) chains.emplace_back();
      ending_at[step.next_h].push_back(index);
      chains[index].push_back(std::move(step));
    }
  }
  std::erase_if(chains, [](const Chain& chain) { return chain.size() < 2; });
  return chains;
}

// The chain's steps of its sequence, as [steps, batch, inputs].
std::string write_input(const Chain& chain, Rewriter& out) {
  const TimeSlice& time_slice = chain[0].x;
  const int64_t steps = std::ssize(chain);
  const int64_t begin = std::min(index_of(chain.front()), index_of(chain.back()));
  const Dim size = time_slice.sequence->dim(time_slice.axis);
  std::string x(time_slice.sequence->name);
  if (time_slice.axis == 1) x = out.swap_leading_axes(x);
  if (begin != 0 || (size != Dim{steps} && time_slice.steps != steps))
    x = out.slice(x, 0, begin, begin + steps);
  // The unrolled steps fail for a sequence of the wrong length, so the fused node must fail too.
  if (size.is_symbol || size.value < begin + steps)
    x = out.add("Reshape", {x, out.integers({steps, 0, 0})});
  return x;
}

// Where a step's h is in the output of a fused chain.
struct Position {
  std::string y;
  int64_t index;  // along time
  int64_t steps;
};

using Positions = std::unordered_map<const Fact*, Position>;

void write_chain(const Chain& chain, Rewriter& out, Positions& positions) {
  const CellStep& first = chain.front();
  const CellStep& last = chain.back();
  const bool is_reverse = index_of(last) < index_of(first);
  const Fused fused = write_recurrence(last,
                                       {std::string(last.next_h->name), write_input(chain, out),
                                        batch_of(first), first.h, first.c, is_reverse},
                                       out);
  const auto replace = [&](const Fact& rows, const std::string& value) {
    out.replace(rows.name,
                rows.rank() == 3 ? value : out.add("Squeeze", {value, out.integers({0})}));
  };
  for (const CellStep& step : chain) {
    const int64_t index = index_of(step) - index_of(is_reverse ? last : first);
    positions[step.next_h] = {fused.y, index, std::ssize(chain)};
    replace(*step.next_h, &step == &last ? fused.h : out.slice(fused.y, 0, index, index + 1));
  }
  if (last.next_c != nullptr) replace(*last.next_c, fused.c);
}

// A Concat of all of a chain's results, in the order of time, is the fused node's whole output.
void replace_stack(const Fact& stack, const Positions& positions, Rewriter& out) {
  if (!stack.is("Concat") || (stack.rank() != 2 && stack.rank() != 3)) return;
  const int axis = stack.axis();
  if (axis < 0 || axis == stack.rank() - 1) return;
  const Position* first = nullptr;
  for (int64_t index = 0; const Fact* part : stack.inputs) {
    const auto found = positions.find(&without_reshapes(*part));
    if (found == positions.end() || (stack.rank() == 3 && part->dim(axis) != Dim{1})) return;
    const Position& at = found->second;
    if (first == nullptr) first = &at;
    if (at.y != first->y || at.index != index++ || at.steps != std::ssize(stack.inputs)) return;
  }
  if (first == nullptr) return;
  if (stack.rank() == 2) {
    out.replace(stack.name, out.add("Reshape", {first->y, out.integers({-1, stack.width()})}));
  } else {
    out.replace(stack.name, axis == 0 ? first->y : out.swap_leading_axes(first->y));
  }
}

}  // namespace

void fuse_unrolled(std::span<const NodeProto* const> nodes, const Facts& facts,
                   Rewriter& rewriter) {
  Positions positions;
  for (const Chain& chain : find_chains(nodes, facts)) {
    // A step that matches in two ways may have started two chains.
    if (!rewriter.is_replaced(chain[0].next_h->name)) write_chain(chain, rewriter, positions);
  }
  for (const NodeProto* node : nodes) {
    if (node->op == "Concat" && !node->outputs.empty())
      replace_stack(facts[node->outputs[0]], positions, rewriter);
  }
}

}  // namespace nestrnn::internal::onnx::recurrences
