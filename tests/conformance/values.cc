// Trees and tensors, to and from the cases' JSON.
#include <algorithm>
#include <cmath>

#include "conformance/harness.h"

namespace nestrnn::test {
namespace {

double read_real(const Json& value) {
  return value.is_string() ? std::stod(value.get<std::string>()) : value.get<double>();
}

bool is_tensor(const Json& json) {
  return json.is_object() && json.contains("dtype") && json.contains("data");
}

Json sorted_pairs(Json pairs) {
  std::ranges::sort(pairs.get_ref<Json::array_t&>(), {},
                    [](const Json& pair) { return pair[0].get<std::string>(); });
  return pairs;
}

std::string number_difference(double got, double want, double tolerance) {
  const Verdict verdict =
      near(full({}, got, DType::float64), full({}, want, DType::float64), tolerance);
  return verdict ? "" : std::string(": ") + verdict.message();
}

}  // namespace

Nest<Json> read_tree(const Json& tree) {
  if (tree.contains("leaf") || tree.contains("none"))
    return pack_sequence_as(Structure(), std::span(&tree.front(), 1));
  if (tree.contains("tuple") || tree.contains("list")) {
    std::vector<Nest<Json>> children;
    for (const Json& child : tree.front()) children.push_back(read_tree(child));
    return tree.contains("tuple") ? tuple_of(children) : list_of(children);
  }
  std::vector<std::pair<std::string, Nest<Json>>> children;
  for (const Json& pair : tree.at(tree.contains("dict") ? "dict" : "fields")) {
    children.emplace_back(pair.at(0).get<std::string>(), read_tree(pair.at(1)));
  }
  return tree.contains("dict") ? dict_of(children)
                               : namedtuple_of(tree.at("namedtuple").get<std::string>(), children);
}

Json write_tree(const Nest<Json>& nest) {
  const Structure& structure = nest.structure();
  if (nest.is_leaf()) return Json::object({{nest.leaf().is_null() ? "none" : "leaf", nest.leaf()}});
  const NestKind kind = structure.kind();
  const bool keyed = kind == NestKind::dict || kind == NestKind::namedtuple;
  Json children = Json::array();
  for (size_t i = 0; i < nest.size(); ++i) {
    children.push_back(keyed ? Json::array({structure.key(i), write_tree(nest[i])})
                             : write_tree(nest[i]));
  }
  if (kind == NestKind::namedtuple) return {{"namedtuple", structure.name()}, {"fields", children}};
  if (kind == NestKind::dict) return Json::object({{"dict", children}});
  return Json::object({{kind == NestKind::tuple ? "tuple" : "list", children}});
}

DType read_dtype(const std::string& name) {
  for (const DType dtype :
       {DType::float32, DType::float64, DType::int32, DType::int64, DType::boolean}) {
    if (to_string(dtype) == name) return dtype;
  }
  not_understood("the dtype " + name);
}

Tensor read_tensor(const Json& json, Device device) {
  const DType dtype = read_dtype(json.at("dtype"));
  const Shape shape(json.at("shape").get<std::vector<int64_t>>());
  const Json& data = json.at("data");
  if (shape.elements() != std::ssize(data)) not_understood("a tensor's data");
  Tensor wide = Tensor::empty(shape, is_floating(dtype) ? DType::float64 : DType::int64);
  for (size_t i = 0; const Json& value : data) {
    if (is_floating(dtype)) {
      wide.mutable_data<double>()[i++] = read_real(value);
    } else {
      wide.mutable_data<int64_t>()[i++] =
          value.is_boolean() ? int64_t{value.get<bool>()} : value.get<int64_t>();
    }
  }
  return cast(wide, dtype).to(device);
}

Json write_tensor(const Tensor& tensor) {
  if (!tensor.defined()) return nullptr;
  const Tensor host = tensor.to(Device::cpu());
  return {
      {"dtype", to_string(host.dtype())},
      {"shape", std::vector(host.shape().begin(), host.shape().end())},
      {"data", is_floating(host.dtype()) ? Json(cast(host, DType::float64).to_vector<double>())
                                         : Json(cast(host, DType::int64).to_vector<int64_t>())}};
}

Tensors read_tensors(const Json& tree, Device device) {
  return map_structure(
      [&](const Json& leaf) { return leaf.is_null() ? Tensor() : read_tensor(leaf, device); },
      read_tree(tree));
}

Json write(const Tensors& nest) { return write_tree(map_structure(write_tensor, nest)); }

Json write(const std::vector<Tensors>& nests) {
  Json array = Json::array();
  for (const Tensors& nest : nests) array.push_back(write(nest));
  return array;
}

Json write_parts(const Tensors& parts) {
  Json object = Json::object();
  for (size_t i = 0; i < parts.size(); ++i)
    object[std::string(parts.structure().key(i))] = write(parts[i]);
  return object;
}

Tensors wrap_leaves(const Tensors& nest) {
  return map_structure([](const Tensor& x) { return tuple(x); }, nest);
}

std::string difference(const Json& got, const Json& want) {
  if (is_tensor(got) && is_tensor(want)) {
    const double tolerance = want.at("dtype") == "float32" ? 1e-5 : 1e-10;
    const Verdict verdict = near(read_tensor(got, {}), read_tensor(want, {}), tolerance);
    return verdict ? "" : std::string(": ") + verdict.message();
  }
  if (got.is_number_float() && want.is_number()) return number_difference(got, want, 1e-10);
  if (!want.is_structured() || got.type() != want.type() || got.size() != want.size()) {
    return got == want ? "" : ": expected " + want.dump() + ", got " + got.dump();
  }
  for (const auto& item : want.items()) {
    const std::string& key = item.key();
    if (want.is_object() && !got.contains(key)) return ": expected " + key + ", got " + got.dump();
    const Json& part = want.is_object() ? got.at(key) : got.at(std::stoul(key));
    const std::string found =
        difference(part, key == "dict" ? sorted_pairs(item.value()) : item.value());
    if (!found.empty()) return std::string("/").append(key).append(found);
  }
  return "";
}

}  // namespace nestrnn::test
