#include "io/src/onnx/recurrences/affine.h"

#include <algorithm>

#include "core/internal/tensor_access.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx::recurrences {
namespace {

// These bound the search, and so keep the pass linear.
constexpr int kMaxReshapes = 8;
constexpr int kMaxVisitedNodes = 32;

// Whether `value` is a reshape of its input that keeps the same rows in the same order.
bool keeps_rows(const Fact& value) {
  return (value.is("Squeeze") || value.is("Unsqueeze") || value.is("Reshape")) &&
         value.width() > 0 && value.width() == value.input(0).width();
}

// The time slice that the node of `value` itself takes, without looking through reshapes.
std::optional<TimeSlice> own_time_slice(const Fact& value) {
  if (value.node == nullptr) return value.time_slice;
  const Fact& sequence = value.input(0);
  if (sequence.rank() != 3 || !value.shape) return std::nullopt;
  if (const std::optional<Range> range = range_of(value)) {
    if (range->axis == 2 || value.dim(range->axis) != Dim{1}) return std::nullopt;
    return value.time_slice.value_or(TimeSlice{&sequence, range->axis, range->begin});
  }
  if (!value.is("Gather") || value.axis() == 2) return std::nullopt;
  const Fact& index = value.input(1);
  if (index.is_counter) return TimeSlice{&sequence, value.axis()};
  if (!index.elements || index.elements->size() != 1) return std::nullopt;
  const Dim at = index.elements->front();
  if (at.is_symbol || at.value < 0 || at.value >= INT32_MAX) return std::nullopt;
  return TimeSlice{&sequence, value.axis(), at.value};
}

// PyTorch writes a backward direction as the steps of a flipped sequence.
TimeSlice unflipped(const TimeSlice& time_slice) {
  if (!time_slice.index || time_slice.sequence->rank() != 3 ||
      !is_flip(*time_slice.sequence, time_slice.axis))
    return time_slice;
  const Dim size = time_slice.sequence->dim(time_slice.axis);
  const int64_t steps = size.is_symbol ? time_slice.steps : size.value;
  if (*time_slice.index >= steps) return time_slice;
  return {&time_slice.sequence->input(0), time_slice.axis, steps - 1 - *time_slice.index,
          time_slice.steps};
}

bool is_floats(const Tensor& x) { return x.defined() && x.dtype() == DType::float32; }

// Walks from a sum to its terms, and follows which of their columns it takes.
class Collector {
 public:
  explicit Collector(int64_t units) : units_(units) { sum_.bias.resize(units); }

  // With `time_slice`, `value` is a whole sequence, and the sum takes that one step of it.
  bool add(const Fact& value, int64_t column, const std::optional<TimeSlice>& time_slice) {
    if (--nodes_left_ < 0) return false;
    if (value.constant.defined()) return add_bias(value, column, time_slice.has_value());
    if (value.width() < column + units_ ||
        (time_slice ? !is_like(value, *time_slice) : !value.is_rows()))
      return false;
    if (value.is("Add") && value.inputs.size() == 2)
      return add_term(value, 0, column, time_slice) && add_term(value, 1, column, time_slice);
    if (value.is("MatMul") || value.is("Gemm")) return add_matmul(value, column, time_slice);
    if (const auto range = range_of(value); range && range->axis == value.rank() - 1)
      return add(value.input(0), column + range->begin, time_slice);
    if (time_slice) return false;
    if (const std::optional<TimeSlice> step = time_slice_of(value))
      return add(*step->sequence, column, step);
    if (keeps_rows(value)) return add(value.input(0), column, time_slice);
    if (!value.is("Mul") || value.width() != units_ || sum_.gated != nullptr) return false;
    sum_.gated = &value;
    return true;
  }

  Affine take() { return std::move(sum_); }

 private:
  static bool is_like(const Fact& value, const TimeSlice& time_slice) {
    return value.rank() == 3 && value.dim(0) == time_slice.sequence->dim(0) &&
           value.dim(1) == time_slice.sequence->dim(1);
  }

  // Rejects a term that broadcasts along the columns, since its columns are not the sum's.
  bool add_term(const Fact& sum, size_t i, int64_t column,
                const std::optional<TimeSlice>& time_slice) {
    return sum.input(i).width() == sum.width() && add(sum.input(i), column, time_slice);
  }

  bool add_bias(const Fact& value, int64_t column, bool is_for_sequence) {
    if (!is_floats(value.constant) || value.width() < column + units_) return false;
    const int64_t rows = value.constant.size() / value.width();
    if (rows != 1 && (rows == 0 || is_for_sequence || !value.is_rows())) return false;
    const Tensor part = slice(value.constant, -1, column, column + units_).clone();
    const float* const values = raw<float>(part);
    if (!std::equal(values + units_, values + part.size(), values)) return false;
    for (int64_t i = 0; i < units_; ++i) sum_.bias[i] += values[i];
    sum_.bias_rows = std::max(sum_.bias_rows, rows);
    return true;
  }

  bool add_matmul(const Fact& value, int64_t column, const std::optional<TimeSlice>& time_slice) {
    Tensor weights = value.input(1).constant;
    if (!is_floats(weights) || weights.rank() != 2 || weights.size() == 0) return false;
    if (value.is("Gemm")) {
      if (value.attribute("transA", 0) != 0 || value.node->attribute_or("alpha", 1.0F) != 1.0F ||
          value.node->attribute_or("beta", 1.0F) != 1.0F)
        return false;
      if (value.attribute("transB", 0) != 0) weights = transpose(weights);
      const bool has_bias = value.inputs.size() > 2 && !value.node->inputs[2].empty();
      if (has_bias && !add_term(value, 2, column, time_slice)) return false;
    }
    weights = slice(weights, 1, column, column + units_);
    const Fact& x = value.input(0);
    if (time_slice) {
      sum_.matmuls.push_back(
          {nullptr, unflipped({&x, time_slice->axis, time_slice->index, time_slice->steps}),
           weights});
      return true;
    }
    // Some cells concatenate x and h, and do one matmul.
    if (x.is("Concat") && x.inputs.size() == 2 && x.axis() == x.rank() - 1 &&
        x.width() == weights.shape(0) && !time_slice_of(x)) {
      const int64_t first = x.input(0).width();
      if (x.input(0).is_rows() && x.input(1).is_rows()) {
        add_operand(x.input(0), slice(weights, 0, 0, first));
        add_operand(x.input(1), slice(weights, 0, first, x.width()));
        return true;
      }
    }
    add_operand(x, weights);
    return true;
  }

  void add_operand(const Fact& x, const Tensor& weights) {
    sum_.matmuls.push_back({&without_reshapes(x), time_slice_of(x), weights});
  }

  int64_t units_;
  int nodes_left_ = kMaxVisitedNodes;
  Affine sum_;
};

}  // namespace

const Fact& without_reshapes(const Fact& value) {
  const Fact* rows = &value;
  const Fact* next = &value;
  for (int i = 0; i < kMaxReshapes && keeps_rows(*next); ++i) {
    next = &next->input(0);
    if (next->is_rows()) rows = next;
  }
  return *rows;
}

std::optional<TimeSlice> time_slice_of(const Fact& rows) {
  const Fact* value = &rows;
  for (int i = 0; i < kMaxReshapes && keeps_rows(*value); ++i) value = &value->input(0);
  const std::optional<TimeSlice> time_slice = own_time_slice(*value);
  return time_slice ? std::optional(unflipped(*time_slice)) : std::nullopt;
}

bool is_same_step(const TimeSlice& a, const TimeSlice& b) {
  return a.sequence == b.sequence && a.axis == b.axis && a.index == b.index;
}

std::optional<Affine> affine_form(const Fact& value) {
  // A file may declare any width without having weights to match, so bound the allocation.
  constexpr int64_t kMaxHiddenSize = 1 << 16;
  if (!value.is_rows() || value.width() > kMaxHiddenSize) return std::nullopt;
  Collector collector(value.width());
  if (!collector.add(value, 0, std::nullopt)) return std::nullopt;
  return collector.take();
}

}  // namespace nestrnn::internal::onnx::recurrences
