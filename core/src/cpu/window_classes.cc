#include "core/src/cpu/window_classes.h"

#include <algorithm>
#include <numeric>

#include "core/internal/packed.h"

namespace nestrnn::internal {
namespace {

// Cuts `all` wherever a tap enters or leaves the input, and drops the taps that are outside it.
void split(const WindowClass& all, int64_t size, std::vector<WindowClass>& classes) {
  const bool descends = all.input_step_by_tap < 0;
  const int64_t gap = std::abs(all.input_step_by_tap);
  for (int64_t n = 0; n < all.count;) {
    // Taps are counted from the lowest input here, and those from `begin` to `end` are inside.
    const int64_t start = all.input.first + n * all.input.step;
    const int64_t lowest = descends ? start - (all.taps - 1) * gap : start;
    const auto taps_below = [&](int64_t limit) {
      return limit <= lowest ? 0 : std::min(all.taps, ceil_div(limit - lowest, gap));
    };
    const int64_t begin = taps_below(0);
    const int64_t end = taps_below(size);
    WindowClass part = all;
    part.count -= n;
    const auto stop_at = [&](int64_t tap, int64_t limit) {
      part.count = std::min(part.count, ceil_div(limit - lowest - tap * gap, all.input.step));
    };
    if (begin > 0) stop_at(begin - 1, 0);
    if (end > 0) stop_at(end - 1, size);
    const int64_t skipped = descends ? all.taps - end : begin;
    part.output.first += n * all.output.step;
    part.input.first = start + skipped * all.input_step_by_tap;
    part.tap.first += skipped * all.tap.step;
    part.taps = end - begin;
    if (part.taps == 0) part.input = part.tap = {};
    classes.push_back(part);
    n += part.count;
  }
}

// No tap lands on the phases from `begin` to `end`. They make a class for each phase or for each
// stride, whichever are fewer.
void add_gaps(const WindowAxis& axis, int64_t begin, int64_t end,
              std::vector<WindowClass>& classes) {
  if (end - begin <= ceil_div(axis.outputs - begin, axis.stride)) {
    for (int64_t phase = begin; phase < end; ++phase)
      classes.push_back({ceil_div(axis.outputs - phase, axis.stride), {phase, axis.stride}});
    return;
  }
  for (int64_t first = begin; first < axis.outputs; first += axis.stride)
    classes.push_back({std::min(end - begin, axis.outputs - first), {first, 1}});
}

}  // namespace

std::vector<WindowClass> window_classes(const WindowAxis& axis, int64_t size) {
  std::vector<WindowClass> classes;
  classes.reserve(4);
  split({axis.outputs, {0, 1}, {-axis.before, axis.stride}, axis.taps, {0, 1}, axis.dilation}, size,
        classes);
  return classes;
}

// Tap t of input i lands at i * stride + t * dilation - before, so results that are a stride apart
// share their taps.
std::vector<WindowClass> transposed_window_classes(const WindowAxis& axis, int64_t size,
                                                   bool merges_phases) {
  const int64_t stride = axis.stride;
  const int64_t common = std::gcd(stride, axis.dilation);
  const int64_t period = stride / common;  // of the taps that land on one phase
  std::vector<int64_t> first_taps(std::min(stride, axis.outputs), -1);
  for (int64_t tap = 0; tap < std::min(period, axis.taps); ++tap) {
    const int64_t phase = ((tap * axis.dilation - axis.before) % stride + stride) % stride;
    if (phase < axis.outputs) first_taps[phase] = tap;
  }

  std::vector<WindowClass> classes;
  for (int64_t phase = 0; phase < std::ssize(first_taps);) {
    const int64_t tap = first_taps[phase];
    if (tap < 0) {
      const int64_t first = phase;
      while (phase < std::ssize(first_taps) && first_taps[phase] < 0) ++phase;
      add_gaps(axis, first, phase, classes);
      continue;
    }
    WindowClass all{.count = ceil_div(axis.outputs - phase, stride),
                    .output = {phase, stride},
                    .input = {(phase + axis.before - tap * axis.dilation) / stride, 1},
                    .taps = ceil_div(axis.taps - tap, period),
                    .tap = {tap, period},
                    .input_step_by_tap = -axis.dilation / common};
    if (merges_phases && axis.dilation == 1) {  // extends while the fields above stay the same
      all.phases = std::min({stride - phase, stride - tap, (axis.taps - 1 - tap) % stride + 1,
                             (axis.outputs - 1 - phase) % stride + 1});
    }
    split(all, size, classes);
    phase += all.phases;
  }
  return classes;
}

}  // namespace nestrnn::internal
