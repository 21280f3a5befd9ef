// einsum, as transposes, sums and matmul, so it needs no gradient or batching rules of its own.
#include <algorithm>
#include <map>
#include <string>

#include "core/internal/graph_ops.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

// A letter for each axis. The axes of an ellipsis take the last of these digits, so that they align
// from the right, as in broadcasting.
using Labels = std::string;
constexpr std::string_view kEllipsisLabels = "01234567";
static_assert(kEllipsisLabels.size() == kMaxRank);

// In a term, one character stands for the ellipsis.
constexpr char kEllipsis = '.';

struct Equation {
  std::vector<std::string> inputs;
  std::string output;
};

struct Labelled {
  Tensor tensor;
  Labels labels;
};

bool has(std::string_view labels, char label) { return labels.find(label) != Labels::npos; }

Labels intersection(Labels a, std::string_view b) {
  std::erase_if(a, [&](char label) { return !has(b, label); });
  return a;
}

Labels difference(Labels a, std::string_view b) {
  std::erase_if(a, [&](char label) { return has(b, label); });
  return a;
}

std::string parse_term(std::string_view text) {
  std::string term;
  while (!text.empty()) {
    const char c = text[0];
    const bool is_ellipsis = text.starts_with("...") && !has(term, kEllipsis);
    require(is_ellipsis || ('a' <= c && c <= 'z') || ('A' <= c && c <= 'Z'),
            "a term of the equation may hold only letters and one ellipsis");
    term += c;
    text.remove_prefix(is_ellipsis ? 3 : 1);
  }
  require(term.size() <= kMaxRank + 1, "a term of the equation has more than {} axes", kMaxRank);
  return term;
}

Equation parse_equation(std::string text) {
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  Equation equation;
  std::map<char, int64_t> counts;
  for (std::string_view rest = std::string_view(text).substr(0, arrow);;) {
    const size_t comma = rest.find(',');
    for (const char label : equation.inputs.emplace_back(parse_term(rest.substr(0, comma))))
      ++counts[label];
    if (comma == Labels::npos) break;
    rest.remove_prefix(comma + 1);
  }
  counts.erase(kEllipsis);
  if (arrow == Labels::npos) {
    equation.output = kEllipsis;
    for (const auto& [label, count] : counts) {
      if (count == 1) equation.output += label;
    }
    return equation;
  }
  equation.output = parse_term(std::string_view(text).substr(arrow + 2));
  for (const char label : equation.output) {
    require(label == kEllipsis || counts.erase(label) == 1,
            "the output's label {} is repeated, or is in no operand", label);
  }
  return equation;
}

Labels expand_ellipsis(std::string term, size_t axes) {
  if (const size_t at = term.find(kEllipsis); at != Labels::npos)
    term.replace(at, 1, kEllipsisLabels.substr(kMaxRank - axes));
  return term;
}

// x, with its axes in the order of `labels`, which includes all of x's labels.
Tensor transposed_to(const Labelled& x, const Labels& labels) {
  Axes order;
  for (const char label : intersection(labels, x.labels))
    order.push_back(static_cast<int64_t>(x.labels.find(label)));
  return std::ranges::is_sorted(order) ? x.tensor : transpose(x.tensor, order);
}

// Like `transposed_to`, with an axis of size 1 for each label that x lacks.
Tensor aligned(const Labelled& x, const Labels& labels) {
  Tensor result = transposed_to(x, labels);
  for (int axis = 0; const char label : labels) {
    if (!has(x.labels, label)) result = expand_dims(result, axis);
    ++axis;
  }
  return result;
}

Shape sizes_of(const Labelled& x, const Labels& labels) {
  Shape sizes;
  for (const char label : labels)
    sizes.push_back(x.tensor.shape(static_cast<int>(x.labels.find(label))));
  return sizes;
}

// The diagonal of axes `first` and `second`, as the last axis.
Labelled diagonal(const Labelled& x, int first, int second) {
  const int64_t size = x.tensor.shape(first);
  require(x.tensor.shape(second) == size, "the axes {} of {} differ in size", x.labels[first],
          x.tensor);
  Axes order;
  Shape shape;
  Labels labels;
  for (int axis = 0; axis < x.tensor.rank(); ++axis) {
    if (axis == first || axis == second) continue;
    order.push_back(axis);
    shape.push_back(x.tensor.shape(axis));
    labels += x.labels[axis];
  }
  order.push_back(first);
  order.push_back(second);
  shape.push_back(size * size);
  return {slice(reshape(transpose(x.tensor, order), shape), -1, 0, size * size, size + 1),
          labels + x.labels[first]};
}

Labelled without_repeats(const Labelled& x) {
  for (int axis = 0; axis < x.tensor.rank(); ++axis) {
    const int first = static_cast<int>(x.labels.find(x.labels[axis]));
    if (first < axis) return without_repeats(diagonal(x, first, axis));
  }
  return x;
}

Labelled summed_to(const Labelled& x, const Labels& kept) {
  Axes axes;
  for (const char label : difference(x.labels, kept))
    axes.push_back(static_cast<int64_t>(x.labels.find(label)));
  if (axes.rank() == 0) return x;
  return {reduce_sum(x.tensor, {axes}), intersection(x.labels, kept)};
}

// The product of a and b, summed over the labels that both have and that are not `kept`.
Labelled contract(const Labelled& a, const Labelled& b, const Labels& kept) {
  const Labels shared = intersection(a.labels, b.labels);
  const Labels inner = difference(shared, kept);
  const Labels rows = difference(a.labels, shared);
  const Labels columns = difference(b.labels, shared);
  // matmul takes no integers.
  if (inner.empty() || is_integer(a.tensor.dtype())) {
    const Labels all = a.labels + columns;
    return summed_to({aligned(a, all) * aligned(b, all), all}, kept);
  }
  const Labels batch = difference(shared, inner);
  const auto matrices = [&](const Labelled& x, const Labels& first, const Labels& second) {
    Shape shape = sizes_of(x, batch);
    shape.push_back(sizes_of(x, first).elements());
    shape.push_back(sizes_of(x, second).elements());
    return reshape(transposed_to(x, batch + first + second), shape);
  };
  Shape shape = sizes_of(a, batch + rows);
  for (const int64_t size : sizes_of(b, columns)) shape.push_back(size);
  return {reshape(matmul(matrices(a, rows, inner), matrices(b, inner, columns)), shape),
          batch + rows + columns};
}

// An axis of size 1 is dropped where another operand has that label at another size.
void drop_broadcast_axes(std::vector<Labelled>& operands) {
  std::map<char, int64_t> sizes;
  for (const Labelled& x : operands) {
    for (int axis = 0; axis < x.tensor.rank(); ++axis) {
      const int64_t size = x.tensor.shape(axis);
      if (size == 1) continue;
      const int64_t known = sizes.try_emplace(x.labels[axis], size).first->second;
      require(known == size, "axis {} of {} has the size {} in another operand", axis, x.tensor,
              known);
    }
  }
  for (Labelled& x : operands) {
    for (int axis = x.tensor.rank() - 1; axis >= 0; --axis) {
      if (x.tensor.shape(axis) != 1 || !sizes.contains(x.labels[axis])) continue;
      x.tensor = squeeze(x.tensor, axis);
      x.labels.erase(axis, 1);
    }
  }
}

Tensor evaluate(const Equation& equation, std::span<const Tensor> in) {
  require(equation.inputs.size() == in.size(), "the equation has {} operands, not {}",
          equation.inputs.size(), in.size());
  std::vector<Labelled> operands;
  size_t ellipsis_rank = 0;
  for (const std::string& term : equation.inputs) {
    const Tensor& x = in[operands.size()];
    require(x.defined() && x.dtype() == in[0].dtype(), "expected one dtype, got {} and {}", in[0],
            x);
    const int unnamed = x.rank() - static_cast<int>(term.size()) + (has(term, kEllipsis) ? 1 : 0);
    require(has(term, kEllipsis) ? unnamed >= 0 : unnamed == 0,
            "the term of operand {} does not fit {}", operands.size(), x);
    ellipsis_rank = std::max<size_t>(ellipsis_rank, unnamed);
    operands.push_back(without_repeats({x, expand_ellipsis(term, unnamed)}));
  }
  drop_broadcast_axes(operands);

  const Labels output = expand_ellipsis(equation.output, ellipsis_rank);
  std::vector<Labels> needed_after(operands.size(), output);
  for (size_t i = operands.size() - 1; i > 0; --i)
    needed_after[i - 1] = needed_after[i] + difference(operands[i].labels, needed_after[i]);
  Labelled result = summed_to(operands[0], needed_after[0]);
  for (size_t i = 1; i < operands.size(); ++i) {
    const Labels& kept = needed_after[i];
    result = contract(result, summed_to(operands[i], kept + result.labels), kept);
  }
  return transposed_to(result, output);
}

}  // namespace

size_t count_einsum_operands(std::string_view equation) {
  return parse_equation(std::string(equation)).inputs.size();
}

}  // namespace nestrnn::internal

nestrnn::Tensor nestrnn::einsum(std::string_view equation, std::span<const Tensor> operands) {
  for (const Tensor& x : operands)
    internal::check_input("einsum", x, internal::AllowedTypes::numbers);
  return internal::with_context("einsum", [&] {
    return internal::evaluate(internal::parse_equation(std::string(equation)), operands);
  });
}
