#include "config.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "cli/load_flags.h"
#include "cli/refuse.h"
#include "cli/triton_types.h"
#include "nestrnn/core/error.h"
#include "nestrnn/io/initial_state.h"

namespace nestrnn::triton {
namespace {

using nlohmann::json;

[[noreturn]] void refuse(const std::string& message) {
  cli::refuse("config.pbtxt: " + message + ". `nestrnn inspect --triton` writes one that fits");
}

std::vector<Port> read_ports(const json& ports) {
  std::vector<Port> all;
  all.reserve(ports.size());
  for (const json& port : ports) {
    const json& dims = port.contains("reshape") ? port["reshape"].at("shape") : port.at("dims");
    all.push_back({port.at("name"), port.at("data_type"), dims});
  }
  return all;
}

void read_parameters(const json& parameters, const std::filesystem::path& folder, Config& config) {
  CLI::App app;
  app.set_help_flag();
  cli::add_load_flags(app, config.load);
  cli::add_time_limit_flag(app, config.streams.session.time_limit);
  cli::add_reject_nan_flag(app, config.streams.reject_nan);
  app.add_option("--threads", config.streams.session.threads);
  std::string initial_state;
  app.add_option("--initial-state", initial_state);
  for (const auto& [key, value] : parameters.items()) {
    if (key != "flags") refuse("expected no parameter but flags, got " + detail::escaped(key));
    try {
      app.parse(value.at("string_value").get<std::string>());
    } catch (const CLI::ParseError& error) {
      refuse("flags: " + detail::escaped(error.what()));
    }
  }
  if (!initial_state.empty()) {
    config.streams.initial_state =
        load_initial_state(folder / initial_state, {.limits = config.load.limits}).values();
  }
}

void read_sequence_batching(const json& batching, Config& config) {
  // The direct strategy pads a batch with requests that can't be told from real ones.
  if (!batching.contains("oldest")) refuse("sequence_batching needs the strategy oldest");
  const json state = batching.value("state", json::array());
  if (state.size() != 1 || state[0].at("input_name") != cli::kTritonStateInput ||
      state[0].at("output_name") != cli::kTritonStateOutput ||
      state[0].at("data_type") != "TYPE_INT64")
    refuse(
        fmt::format("sequence_batching needs the state {}, and no other", cli::kTritonStateInput));
  const std::chrono::microseconds idle(batching.at("max_sequence_idle_microseconds"));
  config.forget_after = 2 * std::chrono::ceil<std::chrono::milliseconds>(idle);
  // Triton doesn't say when a sequence times out, is cancelled or starts again, so the table also
  // holds such stale streams, until it is full.
  config.streams.capacity = 16 * batching["oldest"].at("max_candidate_sequences").get<int64_t>();
}

void check_port(std::string_view kind, const Port& port, const std::vector<std::string>& names,
                const Nest<TensorSpec>& specs) {
  const std::string name = fmt::format("{} {}", kind, detail::escaped(port.name));
  const auto found = std::ranges::find(names, port.name);
  if (found == names.end()) {
    refuse(fmt::format("the model has no {}: expected {}", name,
                       detail::escaped(fmt::format("{}", fmt::join(names, " or ")))));
  }
  const TensorSpec& spec = specs.leaves()[found - names.begin()];
  const std::string data_type = fmt::format("TYPE_{}", cli::triton_type_of(spec.dtype()));
  if (port.data_type != data_type)
    refuse(fmt::format("{}: expected {}, got {}", name, data_type, port.data_type));
  // The spec's batch axis stands for the steps.
  const auto agree = [](int64_t a, int64_t b) { return a == b || a < 0 || b < 0; };
  if (spec.has_rank() && !std::ranges::equal(port.dims, spec.shape(), agree)) {
    refuse(fmt::format("{}: expected the dims [{}], with the steps first, got [{}]", name,
                       fmt::join(spec.shape(), ", "), fmt::join(port.dims, ", ")));
  }
}

}  // namespace

Config read_config(std::string_view text, const std::filesystem::path& folder) {
  const json given = json::parse(text);
  const std::string name = given.value("default_model_filename", "");
  Config config;
  config.file = folder / (name.empty() ? "model.onnx" : name);
  config.inputs = read_ports(given.at("input"));
  config.outputs = read_ports(given.at("output"));
  config.streams.capacity = given.at("max_batch_size");
  if (config.streams.capacity < 1) refuse("expected a max_batch_size of 1 or more");
  read_parameters(given.value("parameters", json::object()), folder, config);
  if (given.contains("sequence_batching"))
    read_sequence_batching(given["sequence_batching"], config);
  return config;
}

void check_ports(const Config& config, const Model& model) {
  const CellSpec& spec = model.cell().spec();
  const Nest<TensorSpec>& inputs = detail::input_specs(model);
  for (const Port& port : config.inputs) check_port("input", port, model.input_names(), inputs);
  for (const Port& port : config.outputs)
    check_port("output", port, model.output_names(), spec.output);
  for (const std::string& name : model.input_names()) {
    if (std::ranges::count(config.inputs, name, &Port::name) == 0)
      refuse(fmt::format("the input {} is missing", detail::escaped(name)));
  }
  if (config.outputs.empty()) refuse("it lists no output");
}

}  // namespace nestrnn::triton
