#include "protocol.h"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "cli/refuse.h"
#include "nestrnn/core/error.h"
#include "nestrnn/core/version.h"
#include "nestrnn/nest/algorithms.h"
#include "tensors.h"

namespace nestrnn::server {
namespace {

using cli::refuse;
using detail::input_specs;
using nlohmann::json;

constexpr int kMaxJsonDepth = 16;

std::string text_of(const json& value) {
  return value.dump(-1, ' ', false, json::error_handler_t::replace);
}

// Runs before parsing, since the parser would build every level.
void check_depth(std::string_view text) {
  int depth = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') quoted = !quoted;
    if (quoted) {
      if (text[i] == '\\') ++i;
    } else if (text[i] == ']' || text[i] == '}') {
      --depth;
    } else if ((text[i] == '[' || text[i] == '{') && ++depth > kMaxJsonDepth) {
      refuse(fmt::format("the JSON is nested more than {} deep", kMaxJsonDepth));
    }
  }
}

size_t json_size(std::string_view body, std::string_view header) {
  if (header.empty()) return body.size();
  size_t size = 0;
  const auto [end, error] = std::from_chars(header.begin(), header.end(), size);
  if (error != std::errc() || end != header.end() || size > body.size())
    refuse(fmt::format("{}: expected 0 to {}, got {:.40}", kJsonLengthHeader, body.size(), header));
  return size;
}

size_t find_leaf(const json& item, const std::vector<std::string>& names) {
  const auto name = item.at("name").get<std::string>();
  const auto found = std::ranges::find(names, name);
  if (found == names.end())
    refuse(fmt::format("expected {}, got {:.80}", fmt::join(names, " or "), name));
  return found - names.begin();
}

Nest<Tensor> read_inputs(const Model& model, const json& inputs, std::string_view binary) {
  const std::vector<std::string>& names = model.input_names();
  std::vector<Tensor> leaves(names.size());
  for (const json& input : inputs) {
    const size_t leaf = find_leaf(input, names);
    if (leaves[leaf].defined()) refuse(names[leaf] + " is given twice");
    try {
      leaves[leaf] = read_tensor(input, binary);
    } catch (const Error& error) {
      refuse(names[leaf] + ": " + error.what());
    }
  }
  if (!binary.empty()) refuse(fmt::format("{} bytes follow the last input", binary.size()));
  for (size_t leaf = 0; leaf < names.size(); ++leaf) {
    if (!leaves[leaf].defined()) refuse(names[leaf] + " is missing");
  }
  return pack_sequence_as(input_specs(model), std::move(leaves));
}

std::vector<RequestedOutput> requested_outputs(const Model& model, const json& outputs,
                                               bool binary) {
  std::vector<RequestedOutput> wanted;
  for (const json& output : outputs) {
    const size_t leaf = find_leaf(output, model.output_names());
    if (std::ranges::count(wanted, leaf, &RequestedOutput::leaf) > 0)
      refuse(model.output_names()[leaf] + " is asked for twice");
    const json parameters = output.value("parameters", json::object());
    if (parameters.contains("classification") || parameters.contains("shared_memory_region"))
      refuse("classification and shared memory are not supported");
    wanted.push_back({leaf, parameters.value("binary_data", binary)});
  }
  for (size_t leaf = 0; outputs.empty() && leaf < model.output_names().size(); ++leaf)
    wanted.push_back({leaf, binary});
  return wanted;
}

// As in Triton, 0 and "" mean no sequence.
std::string read_sequence_id(const json& parameters) {
  const json id = parameters.value("sequence_id", json(0U));
  if (id.is_string()) return id.get<std::string>();
  if (!id.is_number_unsigned()) refuse("sequence_id: expected a string, or an integer from 0 up");
  return id == 0 ? "" : id.dump();
}

json describe_all(const std::vector<std::string>& names, const Nest<TensorSpec>& specs) {
  json all = json::array();
  for (const TensorSpec& spec : specs.leaves())
    all.push_back(describe(names[all.size()], spec.dtype(), spec.shape()));
  return all;
}

// A raw request is the bytes of a model's only input, whose length gives the number of steps.
Inference read_raw(const Model& model, std::string_view body) {
  const std::span<const TensorSpec> specs = input_specs(model).leaves();
  if (specs.size() != 1)
    refuse(fmt::format("a raw request needs a model with one input, not {}", specs.size()));
  const std::string& name = model.input_names()[0];
  if (!specs[0].has_rank() || std::ranges::count(specs[0].shape(), kUnknown) > 1)
    refuse(fmt::format("a raw request needs frames of a fixed shape, and {} is open", name));
  const Shape frame = specs[0].shape().without_axis(0);
  const int64_t bytes = frame.elements() * size_of(specs[0].dtype());
  if (bytes == 0 || body.empty() || std::ssize(body) % bytes != 0)
    refuse(fmt::format("{}: expected frames of {} bytes, got {} bytes", name, bytes, body.size()));
  json input = describe(name, specs[0].dtype(), frame.with_axis(0, std::ssize(body) / bytes));
  input["parameters"]["binary_data_size"] = body.size();
  return {std::nullopt,
          "",
          {.input = read_inputs(model, json::array({input}), body)},
          requested_outputs(model, json::array(), true)};
}

}  // namespace

Inference read_inference(const Model& model, std::string_view body, std::string_view json_length) {
  const std::string_view text = body.substr(0, json_size(body, json_length));
  if (text.empty() && !json_length.empty()) return read_raw(model, body);
  check_depth(text);
  try {
    const json request = json::parse(text);
    const json parameters = request.value("parameters", json::object());
    Inference inference{
        request.contains("id") ? std::optional(request["id"].get<std::string>()) : std::nullopt,
        read_sequence_id(parameters),
        {.input = read_inputs(model, request.at("inputs"), body.substr(text.size())),
         .starts = parameters.value("sequence_start", false),
         .ends = parameters.value("sequence_end", false)},
        requested_outputs(model, request.value("outputs", json::array()),
                          parameters.value("binary_data_output", false))};
    if (inference.sequence.empty() && (inference.chunk.starts || inference.chunk.ends))
      refuse("sequence_start and sequence_end need a sequence_id");
    return inference;
  } catch (const json::exception& error) {
    refuse(fmt::format("{:.300}", error.what()));
  }
}

Reply inference_reply(const std::string& name, const Model& model, const Inference& inference,
                      const Nest<Tensor>& output) {
  json reply{{"model_name", name}, {"model_version", "1"}, {"outputs", json::array()}};
  if (inference.id) reply["id"] = *inference.id;
  std::string binary;
  for (const auto [leaf, is_binary] : inference.outputs) {
    reply["outputs"].push_back(write_tensor(model.output_names()[leaf], output.leaves()[leaf],
                                            is_binary ? &binary : nullptr));
  }
  const std::string text = text_of(reply);
  if (std::ranges::none_of(inference.outputs, &RequestedOutput::binary)) return {200, text};
  return {200, text + binary, "application/octet-stream", text.size()};
}

Reply server_metadata() {
  return {200,
          text_of({{"name", "nestrnn"},
                   {"version", version()},
                   {"extensions", {"sequence", "sequence(string_id)", "binary_tensor_data"}}})};
}

Reply model_metadata(const std::string& name, const Model& model) {
  return {200,
          text_of({{"name", name},
                   {"versions", {"1"}},
                   {"platform", "nestrnn"},
                   {"inputs", describe_all(model.input_names(), input_specs(model))},
                   {"outputs", describe_all(model.output_names(), model.cell().spec().output)}})};
}

Reply error_reply(int status, std::string_view message) {
  return {status, text_of({{"error", message}})};
}

}  // namespace nestrnn::server
