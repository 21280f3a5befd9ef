#include "core/src/cpu/map_loops.h"

#include <algorithm>
#include <type_traits>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/map_loops.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/functions-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

template <class Function>
void unary_loop(const LoopArguments& arguments, const float* a, const float*, const float*,
                float* out, int64_t count) {
  Function function{};
  if constexpr (std::is_same_v<Function, EachLane>) {
    function.op = arguments.op;
  } else if constexpr (!std::is_empty_v<Function>) {
    function.slope = arguments.slope;
  }
#pragma GCC unroll 1
  for (int64_t i = 0; i < count; i += kLanes) store(function(load(a + i)), out + i);
}

template <Access kAccess>
HWY_INLINE Vec read(const float* x, const int32_t* offsets, int64_t vector) {
  if constexpr (kAccess == Access::dense) return load(x + vector * kLanes);
  if constexpr (kAccess == Access::indexed) return load(x + offsets[vector]);
  return splat(x[offsets[vector]]);
}

template <class Function, Access kA, Access kB>
void binary_loop(const LoopArguments& arguments, const float* a, const float* b, const float*,
                 float* out, int64_t count) {
  const int32_t* a_offsets = arguments.offsets[0];
  const int32_t* b_offsets = arguments.offsets[1];
  const int64_t vectors = (count + kLanes - 1) / kLanes;
  for (int64_t i = 0; i < vectors; ++i)
    store(Function{}(read<kA>(a, a_offsets, i), read<kB>(b, b_offsets, i)), out + i * kLanes);
}

void select_loop(const LoopArguments&, const float* a, const float* b, const float* c, float* out,
                 int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes)
    store(hn::IfThenElse(hn::Eq(load(a + i), splat(0)), load(c + i), load(b + i)), out + i);
}

template <BinaryOp kOp>
struct Comparison {
  HWY_INLINE Vec operator()(Vec a, Vec b) const {
    if constexpr (kOp == BinaryOp::equal) return hn::IfThenElseZero(hn::Eq(a, b), splat(1));
    // Highway's Ne is false for NaN on some targets.
    if constexpr (kOp == BinaryOp::not_equal) return hn::IfThenZeroElse(hn::Eq(a, b), splat(1));
    if constexpr (kOp == BinaryOp::less) return hn::IfThenElseZero(hn::Lt(a, b), splat(1));
    return hn::IfThenElseZero(hn::Le(a, b), splat(1));
  }
};

struct PickUnary {
  template <class Function>
  HWY_INLINE void operator()(Function) const {
    *loop = unary_loop<Function>;
  }
  MapLoop* loop;
};

struct PickBinary {
  template <class Function>
  HWY_INLINE void operator()(Function) const {
    if (a == Access::splat) {
      *loop = binary_loop<Function, Access::splat, Access::indexed>;
    } else if (b == Access::splat) {
      *loop = binary_loop<Function, Access::indexed, Access::splat>;
    } else if (a == Access::indexed || b == Access::indexed) {
      *loop = binary_loop<Function, Access::indexed, Access::indexed>;
    } else {
      *loop = binary_loop<Function, Access::dense, Access::dense>;
    }
  }
  MapLoop* loop;
  Access a, b;
};

MapLoop step_loop(const MapStep& step, Access a, Access b) {
  MapLoop loop = select_loop;
  if (const auto* function = std::get_if<Unary>(&step.function)) {
    with_unary(*function, PickUnary{&loop});
  } else if (const auto* op = std::get_if<BinaryOp>(&step.function)) {
    const PickBinary pick{&loop, a, b};
    switch (*op) {
      case BinaryOp::equal: pick(Comparison<BinaryOp::equal>{}); break;
      case BinaryOp::not_equal: pick(Comparison<BinaryOp::not_equal>{}); break;
      case BinaryOp::less: pick(Comparison<BinaryOp::less>{}); break;
      case BinaryOp::less_equal: pick(Comparison<BinaryOp::less_equal>{}); break;
      default: with_arithmetic(*op, pick);
    }
  }
  return loop;
}

// A gather writes whole vectors, and the next row overwrites what passed the end of this one.

// For rows that fit one vector of kWidth.
template <int64_t kWidth, bool kSplat>
void gather_short_rows(const LoopArguments& arguments, const float* a, const float*, const float*,
                       float* out, int64_t count) {
  const hn::CappedTag<float, kWidth> d;
  const int32_t* offsets = arguments.offsets[0];
  const int64_t width = arguments.width;
  const int64_t rows = static_cast<uint32_t>(count + width - 1) / static_cast<uint32_t>(width);
#pragma GCC unroll 4
  for (int64_t i = 0; i < rows; ++i) {
    const float* row = a + offsets[i];
    hn::StoreU(kSplat ? hn::Set(d, *row) : hn::LoadU(d, row), d, out + i * width);
  }
}

template <bool kSplat>
void gather_long_rows(const LoopArguments& arguments, const float* a, const float*, const float*,
                      float* out, int64_t count) {
  const int32_t* offsets = arguments.offsets[0];
  const int64_t width = std::min<int64_t>(arguments.width, count);
  for (int64_t at = 0; at < count; at += width) {
    const float* row = a + *offsets++;
    const Vec first = splat(*row);
    for (int64_t i = 0; i < width; i += kLanes) store(kSplat ? first : load(row + i), out + at + i);
  }
}

void gather_strided_rows(const LoopArguments& arguments, const float* a, const float*, const float*,
                         float* out, int64_t count) {
  const hn::CappedTag<float, 1> d;
  const int32_t* offsets = arguments.offsets[0];
  const int64_t width = std::min<int64_t>(arguments.width, count);
  const int64_t stride = arguments.stride;
  for (int64_t at = 0; at < count; at += width) {
    const float* row = a + *offsets++;
#pragma GCC unroll 4
    for (int64_t i = 0; i < width; ++i) hn::StoreU(hn::LoadU(d, row + i * stride), d, out + at + i);
  }
}

void shuffle_rows(const LoopArguments& arguments, const float* a, const float*, const float*,
                  float* out, int64_t count) {
  const hn::RebindToSigned<Floats> di;
  const int shift = arguments.group_shift;
  const auto lane = hn::Iota(di, 0);
  const auto group = hn::Mul(hn::ShiftRightSame(lane, shift), hn::Set(di, arguments.group_stride));
  const auto within = hn::And(lane, hn::Set(di, ((1 << shift) - 1) * arguments.stride));
  const auto indices = hn::IndicesFromVec(Floats(), hn::Add(group, within));
  const int64_t step = (kLanes >> shift) * arguments.group_stride;
  const int32_t* offsets = arguments.offsets[0];
  const int64_t width = std::min<int64_t>(arguments.width, count);
  for (int64_t at = 0; at < count; at += width) {
    const float* row = a + *offsets++;
    for (int64_t i = 0, from = 0; i < width; i += kLanes, from += step)
      store(hn::TableLookupLanes(load(row + from), indices), out + at + i);
  }
}

template <bool kSplat, int64_t kWidth = 1>
MapLoop gather_rows(int64_t width) {
  if constexpr (kWidth > kLanes) {
    return gather_long_rows<kSplat>;
  } else {
    if (width <= kWidth) return gather_short_rows<kWidth, kSplat>;
    return gather_rows<kSplat, 2 * kWidth>(width);
  }
}

MapLoop gather_loop(int64_t width, int64_t stride) {
  if (stride == 0) return gather_rows<true>(width);
  return stride == 1 ? gather_rows<false>(width) : gather_strided_rows;
}

MapLoops loops() { return {kLanes, step_loop, gather_loop, shuffle_rows}; }

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(loops);

MapLoops map_loops() { return HWY_DYNAMIC_DISPATCH(loops)(); }

}  // namespace nestrnn::internal
#endif
