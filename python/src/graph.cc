// The native part of nestrnn.onnxruntime.
#include "nestrnn/io/graph.h"

#include <algorithm>
#include <ranges>

#include <fmt/ranges.h>
#include <nanobind/stl/string_view.h>

#include "arrays.h"
#include "bindings.h"
#include "loading.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::python {
namespace {

using Ports = std::vector<GraphPort>;

nb::list describe_ports(const Ports& ports) {
  nb::list all;
  for (const auto& [name, spec] : ports) all.append(nb::make_tuple(to_str(name), describe(spec)));
  return all;
}

const GraphPort* find_port(const Ports& ports, nb::handle name) {
  std::string_view text;
  if (!nb::try_cast(name, text)) return nullptr;
  const auto found = std::ranges::find(ports, text, &GraphPort::name);
  return found == ports.end() ? nullptr : &*found;
}

[[noreturn]] void refuse_name(std::string_view kind, nb::handle name, const Ports& ports) {
  fail(ErrorCode::invalid_argument, "the model has no {} {}: expected one of {}", kind,
       nb::repr(name).c_str(), fmt::join(std::views::transform(ports, &GraphPort::name), ", "));
}

Arrays read_feed(const Graph& graph, const nb::dict& feed, Loans& loans) {
  Arrays inputs;
  for (const auto [name, value] : feed) {
    const GraphPort* port = find_port(graph.inputs(), name);
    if (port == nullptr) port = find_port(graph.optional_inputs(), name);
    if (port == nullptr) refuse_name("input", name, graph.inputs());
    Tensor& input = inputs[port->name] = loans.borrow(value, port->spec.dtype(), port->name);
    // ONNX Runtime doesn't check the rank of a scalar, so programs pass [16000] for one.
    if (input.rank() > 0 && input.size() == 1 && port->spec == TensorSpec({}, input.dtype()))
      input = reshape(input, {});
  }
  for (const auto& [name, spec] : graph.inputs()) {
    if (!inputs.contains(name))
      fail(ErrorCode::invalid_argument, "the input {} is missing: expected {}", name,
           to_string(spec));
  }
  return inputs;
}

// With no names, it gives all outputs.
nb::list run(const Graph& graph, const nb::list& names, const nb::dict& feed, int threads) {
  std::vector<const GraphPort*> wanted;
  wanted.reserve(graph.outputs().size());
  for (const nb::handle name : names) {
    wanted.push_back(find_port(graph.outputs(), name));
    if (wanted.back() == nullptr) refuse_name("output", name, graph.outputs());
  }
  if (wanted.empty()) {
    for (const GraphPort& port : graph.outputs()) wanted.push_back(&port);
  }
  Loans loans;
  const Arrays inputs = read_feed(graph, feed, loans);
  Arrays outputs = without_gil([&] { return graph.run(inputs, {.threads = threads}); });
  nb::list results;
  for (auto port = wanted.begin(); port != wanted.end(); ++port) {
    Tensor& output = outputs.at((*port)->name);
    const bool is_last_use = std::find(port + 1, wanted.end(), *port) == wanted.end();
    results.append(to_array(is_last_use ? std::move(output) : output));
  }
  return results;
}

nb::list external_files(const Graph& graph) {
  nb::list paths;
  for (const std::string& path : graph.metadata().external_files)
    paths.append(nb::bytes(path.data(), path.size()));
  return paths;
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<Graph>(module, "Graph", nb::is_weak_referenceable())
      .def_static("load", load<Graph>)
      .def("inputs", [](const Graph& graph) { return describe_ports(graph.inputs()); })
      .def("outputs", [](const Graph& graph) { return describe_ports(graph.outputs()); })
      .def("optional_inputs",
           [](const Graph& graph) { return describe_ports(graph.optional_inputs()); })
      .def("metadata", [](const Graph& graph) { return describe(graph.metadata()); })
      .def("external_files", external_files)
      .def("run", run);
}

}  // namespace nestrnn::python
