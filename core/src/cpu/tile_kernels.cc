// The shapes of tile that each instruction set has.
#include "core/src/cpu/tile_kernels.h"

#include <algorithm>
#include <array>

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/src/cpu/tile_kernels.cc"
#include <hwy/foreach_target.h>
#include "core/src/cpu/tile_product-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace nestrnn::internal::HWY_NAMESPACE {
namespace {

using FewFloats = hn::CappedTag<float, 8>;

template <int kOutputs, int kVectors, class D = Floats>
constexpr TileKernel kByPositions{kOutputs, kVectors,
                                  Tile<D, false, false, kOutputs, kVectors>::run};

template <int kVectors, int kPositions>
constexpr TileKernel kByOutputs{kVectors * kLanes, kPositions,
                                Tile<Floats, true, false, kVectors, kPositions>::run};

template <int kOutputs, int kVectors, class D>
constexpr TileKernel kDepthwiseByPositions{kOutputs, kVectors,
                                           Tile<D, false, true, kOutputs, kVectors>::run};

template <int kVectors, int kPositions>
constexpr TileKernel kDepthwiseByOutputs{kVectors * kLanes, kPositions,
                                         Tile<Floats, true, true, kVectors, kPositions>::run};

// A tile of 3 outputs comes after one of 4 that is as wide, so it only ever takes the last three.
#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3)
template <class D>
constexpr std::array kAlongPositions{
    kByPositions<8, 3, D>, kByPositions<8, 2, D>, kByPositions<16, 1, D>, kByPositions<4, 4, D>,
    kByPositions<3, 4, D>, kByPositions<8, 1, D>, kByPositions<4, 2, D>,  kByPositions<2, 4, D>,
    kByPositions<1, 8, D>, kByPositions<4, 1, D>, kByPositions<1, 4, D>,  kByPositions<3, 1, D>,
    kByPositions<2, 1, D>, kByPositions<1, 2, D>, kByPositions<1, 1, D>};
constexpr std::array kAlongOutputs{
    kByOutputs<4, 6>, kByOutputs<4, 5>, kByOutputs<4, 4>, kByOutputs<2, 8>,
    kByOutputs<4, 3>, kByOutputs<8, 2>, kByOutputs<2, 4>, kByOutputs<4, 2>,
    kByOutputs<1, 8>, kByOutputs<8, 1>, kByOutputs<1, 4>, kByOutputs<2, 2>,
    kByOutputs<4, 1>, kByOutputs<1, 2>, kByOutputs<2, 1>, kByOutputs<1, 1>};
#elif HWY_ARCH_X86 && HWY_TARGET == HWY_AVX2
// Eight sums only just hide the latency of a multiply-add, so a whole panel goes as 6 + 5 + 5.
void run_two_vectors(const TileProduct& product, const TileRange& range, const float* x,
                     float* out) {
  TileRange rest = range;
  if (product.group.columns % kPanelWidth == 0 && range.outputs.begin % kPanelWidth == 0) {
    for (int64_t& o = rest.outputs.begin; o + kPanelWidth <= rest.outputs.end; o += kPanelWidth) {
      Tile<Floats, false, false, 6, 2>::run(product, {range.groups, {o, o + 6}, range.positions}, x,
                                            out);
      Tile<Floats, false, false, 5, 2>::run(
          product, {range.groups, {o + 6, o + 16}, range.positions}, x, out);
    }
  }
  Tile<Floats, false, false, 4, 2>::run(product, rest, x, out);
}

template <class D>
constexpr std::array kAlongPositions{kByPositions<4, 3, D>, TileKernel{4, 2, run_two_vectors},
                                     kByPositions<8, 1, D>, kByPositions<2, 4, D>,
                                     kByPositions<1, 8, D>, kByPositions<4, 1, D>,
                                     kByPositions<1, 4, D>, kByPositions<2, 1, D>,
                                     kByPositions<1, 2, D>, kByPositions<1, 1, D>};
constexpr std::array kAlongOutputs{kByOutputs<2, 6>, kByOutputs<2, 5>, kByOutputs<2, 4>,
                                   kByOutputs<4, 3>, kByOutputs<4, 2>, kByOutputs<8, 1>,
                                   kByOutputs<1, 8>, kByOutputs<1, 4>, kByOutputs<2, 2>,
                                   kByOutputs<4, 1>, kByOutputs<2, 1>, kByOutputs<1, 1>};
#else
template <class D>
constexpr std::array kAlongPositions{kByPositions<4, 2, D>, kByPositions<4, 1, D>,
                                     kByPositions<1, 4, D>, kByPositions<1, 1, D>};
constexpr std::array kAlongOutputs{kByOutputs<2, 4>, kByOutputs<4, 1>, kByOutputs<1, 1>};
#endif

#if HWY_ARCH_ARM_A64 || (HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2)
template <class D>
constexpr std::array kDepthwiseAlongPositions{
    kDepthwiseByPositions<4, kRegisters / 8, D>, kDepthwiseByPositions<8, 1, D>,
    kDepthwiseByPositions<1, 4, D>, kDepthwiseByPositions<1, 1, D>};
constexpr std::array kDepthwiseAlongOutputs{kDepthwiseByOutputs<1, 8>, kDepthwiseByOutputs<4, 1>,
                                            kDepthwiseByOutputs<1, 1>};
#else
template <class D>
constexpr std::array kDepthwiseAlongPositions{kDepthwiseByPositions<4, 1, D>,
                                              kDepthwiseByPositions<1, 1, D>};
constexpr std::array kDepthwiseAlongOutputs{kDepthwiseByOutputs<1, 1>};
#endif

constexpr int64_t kFewLanes = std::min<int64_t>(kLanes, 8);
constexpr TileKernels kKernels{{{kLanes, false, false, kAlongPositions<Floats>},
                                {kFewLanes, false, false, kAlongPositions<FewFloats>},
                                {kLanes, true, false, kAlongOutputs}},
                               {{kLanes, false, true, kDepthwiseAlongPositions<Floats>},
                                {kFewLanes, false, true, kDepthwiseAlongPositions<FewFloats>},
                                {kLanes, true, true, kDepthwiseAlongOutputs}},
                               copy_rows};

const TileKernels* kernels() { return &kKernels; }

}  // namespace
}  // namespace nestrnn::internal::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace nestrnn::internal {

HWY_EXPORT(kernels);

const TileKernels& tile_kernels() { return *HWY_DYNAMIC_DISPATCH(kernels)(); }

}  // namespace nestrnn::internal
#endif
