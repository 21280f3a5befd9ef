#include "core/src/cpu/bands.h"

#include <algorithm>
#include <array>

namespace nestrnn::internal {
namespace {

constexpr int64_t kMaxBandWidth = 16;

const float* weights_at(const Panels& panels, int64_t input, int64_t output) {
  const int64_t width = panels.depth_stride;
  return static_cast<const float*>(panels.data) + output / width * panels.panel_stride +
         input * width + output % width;
}

}  // namespace

std::vector<Band> find_bands(const PackedMatrix& matrix) {
  const Panels& panels = matrix.panels();
  const int64_t width = std::min(kMaxBandWidth, panels.depth_stride);
  std::vector<Band> bands;
  int64_t terms = 0;
  for (int64_t first = 0; first < matrix.outputs(); first += width) {
    const Interval outputs{first, std::min(first + width, matrix.outputs())};
    const auto is_zero = [&](int64_t input) {
      const std::span weights(weights_at(panels, input, first), outputs.size());
      return std::ranges::all_of(weights, [](float weight) { return weight == 0; });
    };
    Interval inputs{0, panels.depth};
    while (inputs.size() > 0 && is_zero(inputs.end - 1)) --inputs.end;
    while (inputs.size() > 0 && is_zero(inputs.begin)) ++inputs.begin;
    bands.push_back({outputs, inputs});
    terms += outputs.size() * inputs.size();
  }
  if (terms == 0 || 2 * terms > matrix.outputs() * panels.depth) return {};
  return bands;
}

void multiply_bands(const PackedMatrix& matrix, std::span<const Band> bands, int64_t rows,
                    Rows<const float> a, Rows<float> out) {
  const int64_t width = matrix.kernel().panel_width;
  std::array<float, kRowBlock * kMaxPanelWidth> buffer;
  const Rows<float> sums{buffer.data(), width};
  for (int64_t row = 0; row < rows; row += kRowBlock) {
    const int64_t count = std::min(kRowBlock, rows - row);
    for (const auto& [outputs, inputs] : bands) {
      const int64_t skipped = outputs.begin % width;
      const int64_t first = outputs.begin - skipped;
      const Panels panel{weights_at(matrix.panels(), inputs.begin, first), inputs.size(), 1, 0,
                         width};
      matrix.kernel().multiply(
          {count, a.from(row, inputs.begin), panel, {matrix.bias() + first, 0}, sums});
      for (int64_t r = 0; r < count; ++r)
        std::copy_n(sums[r] + skipped, outputs.size(), out[row + r] + outputs.begin);
    }
  }
}

}  // namespace nestrnn::internal
