#include "loading.h"

#include <ranges>

#include <fmt/ranges.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "cli/option_names.h"

namespace nestrnn::python {
namespace {

class Keywords {
 public:
  explicit Keywords(nb::dict given) : given_(std::move(given)) {}

  /// Returns false, and leaves `value` unchanged, if the keyword is missing or None.
  template <class T>
  bool read(const char* key, T& value, std::string_view expected) const {
    if (!given_.contains(key) || given_[key].is_none()) return false;
    if (!nb::try_cast(given_[key], value))
      fail(ErrorCode::type_mismatch, "{}: expected {}, got {:.80}", key, expected,
           nb::repr(given_[key]).c_str());
    return true;
  }

  template <class Target, class Value>
  void choose(const char* key, Target& target, const std::map<std::string, Value>& choices) const {
    std::string name;
    if (!read(key, name, "a string")) return;
    if (!choices.contains(name)) {
      fail(ErrorCode::invalid_argument, "{}: expected one of {}, got '{}'", key,
           fmt::join(std::views::keys(choices), ", "), name);
    }
    target = choices.at(name);
  }

 private:
  nb::dict given_;
};

void read_for_weights(const Keywords& given, LoadOptions& options) {
  given.choose("weights", options.weights, cli::weight_sources());
  given.read("prefix", options.prefix, "a string");
  given.choose("activation", options.activation, cli::activations());
  given.choose("gate_activation", options.gate_activation, cli::activations());
  given.read("embedding", options.embedding, "a string");
  given.read("head", options.head, "a string");
  given.read("directions", options.directions, "a list of integers");
}

void read_for_graphs(const Keywords& given, LoadOptions& options) {
  given.read("auto_state", options.auto_state, "a bool");
  given.read("carry_state", options.carry_state, "a bool");
  given.read("time_axes", options.time_axes, "a dict of integers");
  given.read("context", options.context, "a dict of integers");
  // In the caller's order, which is part of the fingerprint.
  if (nb::dict pairs; given.read("state", pairs, "a dict from inputs to outputs")) {
    for (const auto [input, output] : pairs)
      options.state.push_back({nb::str(input).c_str(), nb::str(output).c_str()});
  }
  std::map<std::string, std::vector<int64_t>> shapes;
  given.read("state_shapes", shapes, "a dict of shapes");
  for (const auto& [name, sizes] : shapes) options.state_shapes[name] = Shape(sizes);

  std::map<std::string, nb::object> bound;
  given.read("bound_inputs", bound, "a dict of numbers or arrays");
  for (const auto& [name, array] : bound) {
    // The load converts each to the dtype that the graph declares.
    const auto kind = nb::cast<std::string>(array.attr("dtype").attr("kind"));
    const DType number = kind == "f" ? DType::float64 : DType::int64;
    options.bound_inputs[name] =
        Loans().borrow(array, kind == "b" ? DType::boolean : number, name).clone();
  }
}

void read_limits(const Keywords& given, Limits& limits) {
  given.read("max_bytes", limits.max_bytes, "an integer");
  given.read("max_header_bytes", limits.max_header_bytes, "an integer");
  given.read("max_tensors", limits.max_tensors, "an integer");
  given.read("max_depth", limits.max_depth, "an integer");
  given.read("max_iterations", limits.max_iterations, "an integer");
  given.read("max_load_ms", limits.max_load_ms, "an integer");
  given.read("max_run_bytes", limits.max_run_bytes, "an integer");
  given.read("max_operations", limits.max_operations, "an integer");
}

}  // namespace

LoadOptions read_load_options(const nb::dict& given) {
  const Keywords keywords(given);
  LoadOptions options;
  read_for_weights(keywords, options);
  read_for_graphs(keywords, options);
  read_limits(keywords, options.limits);
  options.keep_originals = false;  // Python takes no gradients
  keywords.choose("precision", options.precision, cli::precisions(/*abbreviated=*/false));
  if (std::string name; keywords.read("device", name, "a string")) {
    const std::optional<Device> device = cli::parse_device(name);
    if (!device)
      fail(ErrorCode::invalid_argument, "device: expected cpu, cuda or cuda:N, got '{}'", name);
    options.device = *device;
  }
  return options;
}

nb::dict describe(const ModelMetadata& metadata) {
  nb::dict properties;
  for (const auto& [key, value] : metadata.properties) properties[to_str(key)] = to_str(value);
  nb::dict all;
  all["producer_name"] = to_str(metadata.producer_name);
  all["producer_version"] = to_str(metadata.producer_version);
  all["domain"] = to_str(metadata.domain);
  all["model_version"] = metadata.model_version;
  all["doc_string"] = to_str(metadata.doc_string);
  all["graph_name"] = to_str(metadata.graph_name);
  all["properties"] = properties;
  return all;
}

}  // namespace nestrnn::python
