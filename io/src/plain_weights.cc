// PyTorch's wrappers save what a weight is computed from, in its place.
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

struct Normalized {
  std::string plain;
  std::string g;
  std::string v;
};

// The first form has "rnn.weight_g" and "rnn.weight_v", and the second
// "rnn.parametrizations.weight.original0" and "original1".
std::optional<Normalized> normalized_at(const std::string& name) {
  constexpr std::string_view kFolder = "parametrizations.";
  const std::string stem = name.substr(0, name.size() - 1);
  if (name.ends_with("_g")) return Normalized{name.substr(0, name.size() - 2), name, stem + "v"};
  const size_t at = name.rfind(kFolder);
  if (!name.ends_with(".original0") || at == std::string::npos) return std::nullopt;
  return Normalized{name.substr(0, name.rfind('.')).erase(at, kFolder.size()), name, stem + "1"};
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

// A plain name that is there already holds what the last training step made of the weight, such as
// a copy with some elements dropped, and is replaced.
void restore_plain_weights(Arrays& arrays) {
  for (const std::string& name : names_in(arrays)) {
    const std::optional<Normalized> found = normalized_at(name);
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
