#include "core/src/cpu/region.h"

#include <algorithm>
#include <bit>

#include "core/internal/packed.h"

namespace nestrnn::internal {
namespace {

constexpr int64_t kBlockFloats = 4 << 10;

// Takes loops with plain strides, outermost first, and merges them to make the innermost as long as
// possible.
std::array<DepthLoop, 3> merge_depth_loops(const std::array<DepthLoop, 3>& given) {
  std::array<DepthLoop, 3> loops{};
  size_t first = loops.size();
  for (size_t i = given.size(); i-- > 0;) {
    const DepthLoop& loop = given[i];
    if (loop.count == 0) return {{{.count = 0}}};
    if (loop.count == 1) continue;
    if (first < loops.size() && loop.x_step == loops[first].count * loops[first].x_step &&
        loop.weight_step == loops[first].count * loops[first].weight_step) {
      loops[first].count *= loop.count;
    } else {
      loops[--first] = loop;
    }
  }
  for (size_t i = first; i + 1 < loops.size(); ++i) {
    loops[i].x_step -= loops[i + 1].count * loops[i + 1].x_step;
    loops[i].weight_step -= loops[i + 1].count * loops[i + 1].weight_step;
  }
  return loops;
}

}  // namespace

Region::Region(const Filter& filter, const ContractionShape& shape, const WindowClass& down,
               const WindowClass& across, const Band& band)
    : filter_(filter), depth_(band.inputs.size() * down.taps * across.taps) {
  std::array<int64_t, 4> x = shape.x.strides;
  std::array<int64_t, 4> out = shape.out.strides;
  for (int64_t& stride : x) stride *= shape.lanes;
  for (int64_t& stride : out) stride *= shape.lanes;
  const int64_t tap = filter.depth_stride;
  const int64_t line = filter.taps[1] * tap;
  const bool has_phases = across.phases > 1;
  const int64_t channel = filter.taps[0] * line;
  const int64_t first = band.outputs.begin;
  origin_ = {band.inputs.begin * x[1] + down.input.first * x[2] + across.input.first * x[3],
             first * out[1] + down.output.first * out[2] + across.output.first * out[3]};
  product_ = {.weights = filter.weights + first / filter.panel_width * filter.panel_stride +
                         first % filter.panel_width + band.inputs.begin * channel +
                         down.tap.first * line + across.tap.first * tap,
              .panel_stride = has_phases ? filter.panel_width : filter.panel_stride,
              .bias = filter.bias + first,
              .depth = merge_depth_loops(
                  {{{band.inputs.size(), x[1], channel},
                    {down.taps, down.input_step_by_tap * x[2], down.tap.step * line},
                    {across.taps, across.input_step_by_tap * x[3], across.tap.step * tap}}}),
              .outputs = has_phases ? across.phases : band.outputs.size(),
              .output_stride = has_phases ? out[3] : out[1],
              .x_output_stride = filter.is_depthwise ? filter.channels * x[1] : 0,
              .group = {filter.channels * x[1], filter.outputs * out[1], filter.group_stride, 0,
                        filter.bias_stride}};

  const Loops loops =
      merged({{{shape.lanes, 1, 1},
               {across.count, across.input.step * x[3], across.output.step * out[3]},
               {down.count, down.input.step * x[2], down.output.step * out[2]},
               {shape.x.sizes[0], x[0], out[0]}}});
  const TileFamilies& families =
      filter.is_depthwise ? filter.kernels->depthwise : filter.kernels->dense;
  const int64_t width = families.along_outputs.width;
  const bool fits_outputs = !filter.is_depthwise || product_.x_output_stride == 1;
  if (fits_outputs) {
    const int64_t stride = product_.output_stride;
    const bool adjacent = stride != 1 && loops[0].out == 1 && loops[0].count >= 4;
    consider({.family = &families.along_outputs,
              .loops = loops,
              .store = {std::min(width, product_.outputs), 1, stride, adjacent},
              .reads_past_x = filter.is_depthwise && product_.outputs % width != 0});
  }
  if (loops[0].count > 1 && loops[0].x == 1) {
    consider_vectors(families.along_positions, loops);
    if (families.along_few_positions.width < width)
      consider_vectors(families.along_few_positions, loops);
  } else if (!fits_outputs) {  // a vector for each position is all that is left
    consider({&families.along_few_positions, loops, 1, {.count = 1}, true});
  }
  product_.store = best_.store;
}

// Sorts the loops by their stride in x, smallest first, and merges those that continue each other.
Region::Loops Region::merged(Loops loops) {
  const auto rank = [](const Loop& loop) { return loop.x > 0 ? loop.x : INT64_MAX; };
  for (size_t i = 1; i < loops.size(); ++i) {
    for (size_t j = i; j > 0 && rank(loops[j]) < rank(loops[j - 1]); --j)
      std::swap(loops[j], loops[j - 1]);
  }
  Loops result{};
  size_t last = 0;
  for (const Loop& loop : loops) {
    Loop& inner = result[last];
    if (loop.count == 1) continue;
    if (inner.count == 1) {
      inner = loop;
    } else if (loop.x == inner.count * inner.x && loop.out == inner.count * inner.out) {
      inner.count *= loop.count;
    } else {
      result[++last] = loop;
    }
  }
  return result;
}

int64_t Region::count_positions(const Choice& choice) {
  const Loops& loops = choice.loops;
  return ceil_div(loops[0].count, choice.vector) * loops[1].count * loops[2].count * loops[3].count;
}

void Region::consider(Choice choice) {
  const Tiling tiling(*choice.family, product_.outputs, count_positions(choice),
                      filter_.panel_width);
  choice.cycles = tiling.cycles(filter_.groups, depth_, choice.store, filter_.bytes());
  if (best_.family == nullptr || choice.cycles < best_.cycles) best_ = choice;
}

// The first loop goes over adjacent floats of x.
void Region::consider_vectors(const TileFamily& family, const Loops& loops) {
  const int64_t width = family.width;
  const Loop run = loops[0];
  const int64_t count = std::min(run.count, width);
  const int64_t piece = run.out == 1 ? std::min<int64_t>(count & -count, 8) : 1;
  consider({&family, loops, width, {count, piece, piece * run.out}, count < width});

  // Short runs that continue each other in x alone can share a vector, which is split when it is
  // stored.
  if (run.out != 1 || run.count >= width || !std::has_single_bit<uint64_t>(run.count) ||
      loops[1].x != run.count)
    return;
  const int64_t joined = std::min(run.count * loops[1].count, width);
  consider({&family,
            {loops[1], loops[2], loops[3]},
            width / run.count,
            {joined, run.count, loops[1].out},
            joined < width});
}

Tiling Region::tiling() const {
  return {*best_.family, product_.outputs, count_positions(best_), filter_.panel_width};
}

void Region::append_positions(std::vector<Position>& positions) const {
  const auto& [a, b, c, d] = best_.loops;
  const size_t before = positions.size();
  positions.resize(before + count_positions(best_));
  Position* next = positions.data() + before;
  // The last vector of a run overlaps the one before it, and so needs no partial store.
  const int64_t last = std::max<int64_t>(a.count - best_.vector, 0);
  for (int64_t l = 0; l < d.count; ++l) {
    for (int64_t k = 0; k < c.count; ++k) {
      for (int64_t j = 0; j < b.count; ++j) {
        const int64_t x = origin_.x + l * d.x + k * c.x + j * b.x;
        const int64_t out = origin_.out + l * d.out + k * c.out + j * b.out;
        for (int64_t i = 0; i < last; i += best_.vector) *next++ = {x + i * a.x, out + i * a.out};
        *next++ = {x + last * a.x, out + last * a.out};
      }
    }
  }
}

int64_t Region::block() const {
  if (filter_.is_depthwise) return count_positions(best_);  // no input is read again
  if (best_.family->is_along_outputs) return kRowBlock;
  return kBlockFloats / (filter_.channels * best_.family->width);
}

}  // namespace nestrnn::internal
