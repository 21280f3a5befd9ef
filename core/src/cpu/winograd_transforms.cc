// Plain loops, which the compiler vectorises for each instruction set.
#include "core/src/cpu/winograd_transforms.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/winograd_transforms.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

HWY_INLINE void across(const float* HWY_RESTRICT line, int64_t count, float* HWY_RESTRICT first,
                       float* HWY_RESTRICT second, float* HWY_RESTRICT third,
                       float* HWY_RESTRICT fourth) {
  for (int64_t t = 0; t < count; ++t) {
    first[t] = line[2 * t] - line[2 * t + 2];
    second[t] = line[2 * t + 1] + line[2 * t + 2];
    third[t] = line[2 * t + 2] - line[2 * t + 1];
    fourth[t] = line[2 * t + 1] - line[2 * t + 3];
  }
}

void transform_input(const float* lines, int64_t width, int64_t count, float* parts,
                     int64_t part_stride) {
  std::array<std::array<float, 2 * kTiles + 2>, 4> down;
  for (int64_t i = 0; i < 2 * count + 2; ++i) {
    const float* at = lines + i;
    down[0][i] = at[0] - at[2 * width];
    down[1][i] = at[width] + at[2 * width];
    down[2][i] = at[2 * width] - at[width];
    down[3][i] = at[width] - at[3 * width];
  }
  for (const auto& line : down) {
    across(line.data(), count, parts, parts + part_stride, parts + 2 * part_stride,
           parts + 3 * part_stride);
    parts += 4 * part_stride;
  }
}

void transform_output(const float* parts, int64_t part_stride, int64_t count, float bias,
                      TileLines& lines) {
  std::array<std::array<float, kTiles>, 8> down;
  for (int64_t j = 0; j < 4; ++j, parts += part_stride) {
    for (int64_t t = 0; t < count; ++t) {
      down[j][t] = parts[t] + parts[4 * part_stride + t] + parts[8 * part_stride + t];
      down[4 + j][t] =
          parts[4 * part_stride + t] - parts[8 * part_stride + t] - parts[12 * part_stride + t];
    }
  }
  for (int64_t i = 0; i < 2; ++i) {
    for (int64_t t = 0; t < count; ++t) {
      lines[i][2 * t] = down[4 * i][t] + down[4 * i + 1][t] + down[4 * i + 2][t] + bias;
      lines[i][2 * t + 1] = down[4 * i + 1][t] - down[4 * i + 2][t] - down[4 * i + 3][t] + bias;
    }
  }
}

WinogradTransforms transforms() { return {transform_input, transform_output}; }

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(transforms);

WinogradTransforms winograd_transforms() { return HWY_DYNAMIC_DISPATCH(transforms)(); }

}  // namespace nestrnn::internal
#endif
