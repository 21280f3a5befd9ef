#include "core/src/cpu/filter.h"

#include <algorithm>
#include <utility>

#include "core/internal/lanes.h"
#include "core/internal/packed.h"
#include "core/internal/tensor_access.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {

Filter::Filter(const ConvolutionLayer& layer)
    : groups(layer.groups),
      channels(layer.is_transposed ? layer.weight.shape(0) / groups : layer.weight.shape(1)),
      outputs(layer.is_transposed ? layer.weight.shape(1) : layer.weight.shape(0) / groups),
      taps{layer.weight.shape(2), layer.weight.shape(3)},
      is_transposed(layer.is_transposed),
      is_depthwise(groups > 1 && outputs == 1) {
  if (is_depthwise) std::swap(groups, outputs);
  depth_stride = std::min(outputs, panel_width);  // few outputs make one narrow panel
  panel_stride = depth() * depth_stride;
  bias_stride = has_adjacent_taps() ? taps[1] : outputs;
  // An odd number of cache lines for each panel puts the panels of one tile in different cache
  // sets.
  if (outputs > panel_width) panel_stride = (ceil_div(panel_stride, 16) | 1) * 16;
  group_stride = ceil_div(outputs, panel_width) * panel_stride;
  storage = zeros({groups * (group_stride + bias_stride) + kSlackFloats});
  auto* packed = raw<float>(storage);
  float* biases = packed + groups * group_stride;
  weights = packed;
  bias = biases;

  const Tensor given = layer.weight.contiguous();
  const int64_t window = taps[0] * taps[1];
  for (int64_t g = 0; g < groups; ++g) {
    for (int64_t o = 0; o < outputs; ++o) {
      float* to = packed + g * group_stride + o / panel_width * panel_stride + o % panel_width;
      for (int64_t c = 0; c < channels; ++c) {
        const int64_t pair = is_transposed && !is_depthwise ? c * outputs + o : o * channels + c;
        const float* from = raw<float>(given) + (g * channels * outputs + pair) * window;
        for (int64_t t = 0; t < window; ++t) to[(c * window + t) * depth_stride] = from[t];
      }
    }
  }
  const int64_t copies = bias_stride / outputs;
  for (int64_t o = 0; o < groups * outputs && layer.bias.defined(); ++o)
    std::fill_n(biases + o * copies, copies, raw<float>(layer.bias)[o * layer.bias.strides()[0]]);
}

Filter::Filter(const PackedMatrix& matrix)
    : channels(matrix.panels().depth),
      outputs(matrix.outputs()),
      storage(matrix.storage()),
      weights(static_cast<const float*>(matrix.panels().data)),
      depth_stride(matrix.panels().depth_stride),
      panel_stride(matrix.panels().panel_stride),
      bias(matrix.bias()),
      bands(find_bands(matrix)) {}

}  // namespace nestrnn::internal
