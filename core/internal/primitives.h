// What an op is, for a transform that records ops and computes nothing.
#pragma once

#include <memory>
#include <optional>
#include <variant>

#include "core/internal/functions.h"
#include "core/internal/windows.h"

namespace nestrnn::internal {

class PackedLinear;

/// Each primitive holds only the attributes that can't be inferred from its inputs and result spec.
namespace primitive {

// Elementwise. The inputs broadcast.
struct Unary {
  internal::Unary function;
};
struct Binary {
  BinaryOp op;
};
struct Select {};
struct Cast {};

// Views.
struct Reshape {};
struct Broadcast {};
struct Transpose {
  Axes order;
};
struct Slice {
  int axis;
  int64_t begin;
  int64_t step;
};

// Copies.
struct Concat {
  int axis;
};
struct Gather {  // of x and indices
  int axis;
};
struct Scatter {  // of x, indices and updates
  std::optional<BinaryOp> reduction;
};

struct Reduce {  // over the axes from `first` to `last`, which stay with size 1
  ReduceOp op;
  int first;
  int last;
};
struct TopK {};  // gives only the indices
struct CumSum {
  int axis;
};

struct Dft {  // see fourier.h
  int axis;
  int64_t length;
  bool is_inverse = false;
  bool is_onesided = false;  // the spectrum has only the bins up to length / 2
};

struct MatMul {};
struct Linear {
  std::shared_ptr<const PackedLinear> weights;
};
struct Convolution {
  std::shared_ptr<const PackedConvolution> weights;
  Windows windows;
};
struct MaxPool {
  Windows windows;
};

}  // namespace primitive

/// `std::monostate` for an op that is not a primitive.
using Primitive =
    std::variant<std::monostate, primitive::Unary, primitive::Binary, primitive::Select,
                 primitive::Cast, primitive::Reshape, primitive::Broadcast, primitive::Transpose,
                 primitive::Slice, primitive::Concat, primitive::Gather, primitive::Scatter,
                 primitive::Reduce, primitive::TopK, primitive::CumSum, primitive::Dft,
                 primitive::MatMul, primitive::Linear, primitive::Convolution, primitive::MaxPool>;

}  // namespace nestrnn::internal
