#include <algorithm>
#include <cstring>

#include <Eigen/Core>

#include "core/internal/dispatch.h"
#include "core/internal/strided.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/cpu_backend.h"
#include "core/src/cpu/half_casts.h"

namespace nestrnn::internal {
namespace {

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, Eigen::half> || std::is_same_v<T, Eigen::bfloat16>;

template <class Visit>
void visit_stored(DType dtype, const Visit& visit) {
  if (dtype == DType::float16) return visit(Eigen::half{});
  if (dtype == DType::bfloat16) return visit(Eigen::bfloat16{});
  if (dtype == DType::uint8) return visit(uint8_t{});
  if (dtype == DType::int8) return visit(int8_t{});
  if (dtype == DType::int16) return visit(int16_t{});
  visit_element(dtype, visit);
}

template <class To, class From>
To convert_stored(From x) {
  if constexpr (kIsHalf<From>) {
    return convert_stored<To>(static_cast<float>(x));
  } else if constexpr (kIsHalf<To>) {
    return To(convert<float>(x));
  } else {
    return convert<To>(x);
  }
}

template <class To, class From, class Convert>
void copy_as(const Walk<2>& walk, const From* from, To* to, const Convert& convert_one) {
  const int64_t count = walk.sizes[0];
  const int64_t from_step = walk.strides[0][0];
  const int64_t to_step = walk.strides[1][0];
  for_each_run(walk, [&](const auto& at) {
    for (int64_t i = 0; i < count; ++i) {
      to[at[1] + i * to_step] = convert_one(from[at[0] + i * from_step]);
    }
  });
}

// Casts between contiguous runs of 16-bit floats and float32. Returns false for any other copy.
bool cast_halves(const Walk<2>& walk, DType from_type, const std::byte* from, DType to_type,
                 std::byte* to) {
  const bool widens = to_type == DType::float32;
  const DType half = widens ? from_type : to_type;
  if ((half != DType::float16 && half != DType::bfloat16) ||
      (!widens && from_type != DType::float32) || walk.strides[0][0] != 1 ||
      walk.strides[1][0] != 1)
    return false;
  for_each_run(walk, [&](const auto& at) {
    if (widens) {
      widen_halves(half, reinterpret_cast<const uint16_t*>(from) + at[0],
                   reinterpret_cast<float*>(to) + at[1], walk.sizes[0]);
    } else {
      narrow_to_halves(half, reinterpret_cast<const float*>(from) + at[0],
                       reinterpret_cast<uint16_t*>(to) + at[1], walk.sizes[0]);
    }
  });
  return true;
}

}  // namespace

void strided_copy(const Walk<2>& walk, DType from_type, const std::byte* from, DType to_type,
                  std::byte* to) {
  if (from_type != to_type) {
    if (cast_halves(walk, from_type, from, to_type, to)) return;
    return visit_stored(from_type, [&]<class From>(From) {
      visit_stored(to_type, [&]<class To>(To) {
        copy_as(walk, reinterpret_cast<const From*>(from), reinterpret_cast<To*>(to),
                [](From x) { return convert_stored<To>(x); });
      });
    });
  }
  visit_bits(to_type, [&]<class Bits>(Bits) {
    const auto* source = reinterpret_cast<const Bits*>(from);
    auto* target = reinterpret_cast<Bits*>(to);
    if (walk.strides[0][0] != 1 || walk.strides[1][0] != 1) {
      return copy_as(walk, source, target, [](Bits x) { return x; });
    }
    for_each_run(walk, [&](const auto& at) {
      std::memcpy(target + at[1], source + at[0], walk.sizes[0] * sizeof(Bits));
    });
  });
}

void CpuBackend::copy(const Tensor& from, const Tensor& to) const {
  strided_copy(make_walk<2>(to.shape(), {&from, &to}), from.dtype(), raw(from), to.dtype(),
               raw(to));
}

void CpuBackend::fill(uint64_t bits, const Tensor& out) const {
  visit_bits(out.dtype(), [&]<class Bits>(Bits) {
    std::fill_n(raw<Bits>(out), out.size(), static_cast<Bits>(bits));
  });
}

}  // namespace nestrnn::internal
