// Seeded choices for property tests.
#pragma once

#include <cmath>
#include <random>

#include "support/common.h"

namespace nestrnn::test {

/// It uses none of the standard distributions, whose results differ between libraries.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed), reals_(seed, DType::float64) {}

  /// Both ends are included.
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % static_cast<uint64_t>(high - low + 1));
  }

  bool chance(double probability) { return between(0, 999) < std::lround(1000 * probability); }

  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

  std::vector<int64_t> permutation(int64_t count) {
    std::vector<int64_t> order(count);
    for (int64_t i = 0; i < count; ++i) {
      order[i] = i;
      std::swap(order[i], order[between(0, i)]);
    }
    return order;
  }

  /// Floats within `limit` of zero, integers from -9 to 9, or bools.
  Tensor tensor(const Shape& shape, DType dtype = DType::float32, double limit = 2) {
    const Tensor unit = reals_.uniform(shape, -1, 1);
    if (dtype == DType::boolean) return greater(unit, 0);
    return cast(unit * (is_integer(dtype) ? 10 : limit), dtype);
  }

 private:
  std::mt19937_64 engine_;
  Random reals_;
};

}  // namespace nestrnn::test
