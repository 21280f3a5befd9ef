// `inspect --triton`: a model's config.pbtxt.
#include <algorithm>
#include <filesystem>

#include "commands.h"
#include "data.h"
#include "nestrnn/serve/streams.h"
#include "text.h"
#include "triton_types.h"

namespace nestrnn::cli {
namespace {

// Quotes a string for protobuf's text format.
std::string string_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_plain = byte >= ' ' && byte <= '~' && letter != '"' && letter != '\\';
    literal += is_plain ? std::string(1, letter) : fmt::format("\\{:03o}", byte);
  }
  return literal + '"';
}

// Quotes a word for the back end's parser, which splits a line at spaces outside quotes.
std::string flag_word(const std::string& word) {
  if (word.find_first_of("\"'`\\") != std::string::npos)
    refuse("--triton can't write a flag that holds a quote or a backslash: " + escaped(word));
  return word.empty() || word.find_first_of(" \t\n\r\f\v") != std::string::npos
             ? fmt::format("'{}'", word)
             : word;
}

void print_ports(std::string_view kind, const std::vector<std::string>& names,
                 const Nest<TensorSpec>& specs) {
  for (size_t i = 0; const TensorSpec& spec : specs.leaves()) {
    // The spec's batch axis stands for the steps, since Triton adds its own batch axis.
    fmt::print("{} {{ name: {} data_type: TYPE_{} dims: [{}]{} }}\n", kind,
               string_literal(names[i++]), triton_type_of(spec.dtype()),
               fmt::join(spec.shape(), ", "), kind == "input" ? " allow_ragged_batch: true" : "");
  }
}

// Why the model can't be served as sequences, or an empty string if it can.
std::string why_not_streamable(const Model& model) {
  if (model.state_names().empty()) return "it has no state; --auto-state may find some";
  try {
    const Streams streams(model, {.capacity = 1});
    return "";
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return escaped(error.what());
  }
}

}  // namespace

void print_triton_config(const std::string& path, const LoadOptions& options,
                         std::vector<std::string> flags) {
  const Model model = Model::load(path, options);
  const CellSpec& spec = model.cell().spec();
  const Nest<TensorSpec>& inputs = detail::input_specs(model);
  for (const Nest<TensorSpec>* specs : {&inputs, &spec.output}) {
    if (!std::ranges::all_of(specs->leaves(), &TensorSpec::has_rank))
      refuse("Triton needs the rank of each input and output, and the model leaves one open");
  }
  std::ranges::transform(flags, flags.begin(), flag_word);
  const std::string obstacle = why_not_streamable(model);

  fmt::print("backend: \"nestrnn\"\ndefault_model_filename: {}\nmax_batch_size: 64\n",
             string_literal(std::filesystem::path(path).filename().string()));
  if (!flags.empty()) {
    fmt::print("parameters {{ key: \"flags\" value {{ string_value: {} }} }}\n",
               string_literal(fmt::format("{}", fmt::join(flags, " "))));
  }
  print_ports("input", model.input_names(), inputs);
  print_ports("output", model.output_names(), spec.output);
  fmt::print("instance_group {{ kind: KIND_CPU count: 1 }}\n");
  if (obstacle.empty()) {
    fmt::print(
        "sequence_batching {{\n  max_sequence_idle_microseconds: 60000000\n"
        "  oldest {{ max_candidate_sequences: 1024 max_queue_delay_microseconds: 1000 }}\n"
        "  state {{ input_name: \"{}\" output_name: \"{}\" data_type: TYPE_INT64 dims: [1] "
        "}}\n}}\n",
        kTritonStateInput, kTritonStateOutput);
  } else {
    fmt::print(
        "# Each request stands alone: {}\ndynamic_batching {{ max_queue_delay_microseconds: 1000 "
        "}}\n",
        obstacle);
  }
}

}  // namespace nestrnn::cli
