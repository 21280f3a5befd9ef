#include "stream_command_line.h"

#include <algorithm>
#include <cctype>

#include "graph_job.h"
#include "nestrnn/core/ops.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

// Quotes a word for a shell. Names come from files, so pasting one must not run a command or
// control the terminal.
std::string shell_word(const std::string& word) {
  const auto is_plain = [](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           std::string_view("_-./:=+,@").find(letter) != std::string_view::npos;
  };
  if (std::ranges::all_of(word, is_plain) && !word.starts_with('=')) return word;
  const bool is_printable = escaped(word) == word;
  std::string text = is_printable ? "'" : "$'";
  for (const char letter : word) {
    if (is_printable) {
      text += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
    } else {
      text += is_plain(letter) ? std::string(1, letter)
                               : fmt::format("\\x{:02x}", static_cast<unsigned char>(letter));
    }
  }
  return text + "'";
}

bool is_scalar_integer(const TensorSpec& spec) {
  return (spec.dtype() == DType::int64 || spec.dtype() == DType::int32) && spec.has_rank() &&
         (spec.shape().rank() == 0 || spec.shape() == Shape{1});
}

std::string number_in(const Tensor& value) {
  return is_floating(value.dtype()) ? fmt::format("{}", cast(value, DType::float64).item<double>())
                                    : fmt::format("{}", cast(value, DType::int64).item<int64_t>());
}

}  // namespace

std::string stream_command_line(const std::string& path, const Graph& graph,
                                const LoadOptions& options) {
  std::string line = fmt::format("nestrnn stream {} frames.npz",
                                 shell_word(path.starts_with('-') ? "./" + path : path));
  const auto add = [&](std::string_view flag, const std::string& name, const auto& value) {
    // A value that starts with a dash is joined with =, or it would be read as another flag.
    line += fmt::format(" {}{}{}", flag, name.starts_with('-') ? '=' : ' ',
                        shell_word(fmt::format("{}={}", name, value)));
  };
  if (options.auto_state) line += " --auto-state";
  for (const auto& [input, output] : options.state) add("--state", input, output);
  if (options.carry_state) line += " --carry-state";
  for (const auto& [input, axis] : options.time_axes) add("--time-axis", input, axis);
  for (const auto& [input, size] : options.context) add("--context", input, size);
  for (const auto& [input, shape] : options.state_shapes)
    add("--state-shape", input, fmt::format("{}", fmt::join(shape, "x")));
  for (const auto& [input, value] : options.bound_inputs) add("--bind", input, number_in(value));

  // If all inputs are scalar integers, as for a model of tokens, they are the frames and are not
  // bound.
  const auto is_frames = [&](const GraphPort& port) {
    return !is_state_input(graph, port.name) && !is_scalar_integer(port.spec);
  };
  if (std::ranges::any_of(graph.inputs(), is_frames)) {
    for (const GraphPort& port : graph.inputs()) {
      if (!is_state_input(graph, port.name) && !is_frames(port)) add("--bind", port.name, "NUMBER");
    }
  }
  return line + " -o out.npz";
}

}  // namespace nestrnn::cli
