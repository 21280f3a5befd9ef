// What nearly every test uses. It is also the precompiled header.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "nestrnn/nestrnn.h"

namespace nestrnn::test {

using Tensors = Nest<Tensor>;
using Verdict = ::testing::AssertionResult;

inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The same structure, dtypes and shapes, and |got - want| <= tolerance * (1 + |want|). NaN equals
/// NaN.
Verdict near(const Tensors& got, const Tensors& want, double tolerance = 1e-6);
Verdict same(const Tensors& got, const Tensors& want);
Verdict near(const RnnResult& got, const RnnResult& want, double tolerance = 1e-6);
Verdict same(const RnnResult& got, const RnnResult& want);

/// Whether `action` throws an Error with this code, whose message holds `text`.
Verdict throws(const std::function<void()>& action, const std::string& text,
               ErrorCode code = ErrorCode::invalid_argument);

/// float32, with one axis unless a shape is given.
Tensor floats(std::initializer_list<float> values);
Tensor floats(std::initializer_list<float> values, const Shape& shape);

/// 0, 1, 2, ... in this shape.
Tensor counting(const Shape& shape, DType dtype = DType::float32);

/// The floating-point leaves in another dtype.
Tensors cast_floats(const Tensors& nest, DType dtype);

Tensors moved_to(const Tensors& nest, Device device);

/// Calls `action` once for each instruction set that this machine has, with it in use.
void for_each_instruction_set(const std::function<void()>& action);

}  // namespace nestrnn::test
