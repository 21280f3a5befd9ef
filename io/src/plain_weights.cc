// PyTorch's weight_norm, pruning and weight drop save the tensors that a weight is computed from,
// instead of the weight.
#include <ranges>

#include "core/internal/check.h"
#include "io/src/network.h"
#include "nestrnn/core/elementwise.h"
#include "nestrnn/core/math.h"

namespace nestrnn::internal {
namespace {

// g v / |v|. The norm is over every axis but weight_norm's `dim`, the only one that g keeps.
Tensor weight_norm(const Arrays& arrays, const std::string& g_name, const std::string& v_name) {
  const auto take = [&](const std::string& name, int rank) {
    const Shape any(std::vector<int64_t>(rank, kUnknown));
    return cast(take_weight(arrays, name, any, Device::cpu()), DType::float64);
  };
  const Tensor g = take(g_name, arrays.at(g_name).rank());
  const Tensor v = take(v_name, arrays.at(v_name).rank());
  Axes axes;
  Shape expected = g.rank() == 0 ? Shape() : v.shape();
  for (int axis = 0; axis < v.rank(); ++axis) {
    if (axis < g.rank() && g.shape(axis) > 1 && g.size() == g.shape(axis)) continue;
    axes.push_back(axis);
    if (g.rank() > 0) expected[axis] = 1;
  }
  if (g.shape() != expected) {
    fail(ErrorCode::bad_file, "{}: expected weight_norm's magnitudes for {}, got {}",
         printable(g_name), arrays.at(v_name), arrays.at(g_name));
  }
  const Tensor norm = axes.rank() == 0 ? abs(v) : sqrt(reduce_sum(v * v, {axes, true}));
  return cast(v * (g / norm), DType::float32);
}

struct WeightNormNames {
  std::string plain;
  std::string g;
  std::string v;
};

// weight_norm saves either "rnn.weight_g" and "rnn.weight_v", or
// "rnn.parametrizations.weight.original0" and "original1".
std::optional<WeightNormNames> weight_norm_names(const std::string& name) {
  constexpr std::string_view kFolder = "parametrizations.";
  const std::string stem = name.substr(0, name.size() - 1);
  if (name.ends_with("_g"))
    return WeightNormNames{name.substr(0, name.size() - 2), name, stem + "v"};
  const size_t at = name.rfind(kFolder);
  if (!name.ends_with(".original0") || at == std::string::npos) return std::nullopt;
  return WeightNormNames{name.substr(0, name.rfind('.')).erase(at, kFolder.size()), name,
                         stem + "1"};
}

// Weight drop keeps the trained "weight_hh_l0_raw" in the module that it wraps, or beside that.
std::string name_of_raw(const Arrays& arrays, const std::string& name) {
  const std::string plain = name.substr(0, name.rfind('_'));
  const size_t start = plain.rfind('.') + 1;
  const std::string wrapped = plain.substr(0, start) + "module.";
  const auto inside = arrays.lower_bound(wrapped);
  return inside != arrays.end() && inside->first.starts_with(wrapped)
             ? wrapped + plain.substr(start)
             : plain;
}

std::vector<std::string> names_in(const Arrays& arrays) {
  const auto names = std::views::keys(arrays);
  return {names.begin(), names.end()};
}

}  // namespace

// Any array that already has the plain name is replaced. It holds what the last training step
// derived from the weight, such as a copy with some elements dropped.
void restore_plain_weights(Arrays& arrays) {
  for (const std::string& name : names_in(arrays)) {
    const std::optional<WeightNormNames> found = weight_norm_names(name);
    if (!found || !arrays.contains(found->g) || !arrays.contains(found->v)) continue;
    const Tensor weight = weight_norm(arrays, found->g, found->v);
    arrays.erase(found->g);
    arrays.erase(found->v);
    arrays[found->plain] = weight;
  }
  for (const std::string& name : names_in(arrays)) {
    if (!name.ends_with("_orig")) continue;
    const std::string plain = name.substr(0, name.rfind('_'));
    require(arrays.contains(plain + "_mask"),
            "{} is kept by spectral_norm, or has lost its mask; save the weights after "
            "remove_spectral_norm or prune.remove",
            printable(name));
    const Shape shape = arrays.at(name).shape();
    arrays[plain] = take_weight(arrays, name, shape, Device::cpu()) *
                    take_weight(arrays, plain + "_mask", shape, Device::cpu());
    arrays.erase(name);
    arrays.erase(plain + "_mask");
  }
  restore_dropped_weights(arrays);
}

void restore_dropped_weights(Arrays& arrays) {
  for (const std::string& name : names_in(arrays)) {
    if (!name.ends_with("_raw")) continue;
    const std::string plain = name_of_raw(arrays, name);
    arrays[plain] = arrays.at(name);
    arrays.erase(name);
  }
}

}  // namespace nestrnn::internal
