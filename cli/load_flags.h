// The flags that say how to load a model, which the server and Triton share. They are inline, since
// each file that includes the parser is slow to compile.
#pragma once

#include <algorithm>
#include <charconv>
#include <chrono>
#include <map>
#include <optional>
#include <string>

#include <CLI/CLI.hpp>

#include "nestrnn/core/creation.h"
#include "nestrnn/io/load_options.h"
#include "option_names.h"

namespace nestrnn::cli {

/// An option whose value is one of some names.
template <class Target, class Value>
CLI::Option* add_choice(CLI::App& command, const std::string& flag, Target& target,
                        const std::map<std::string, Value>& choices, const std::string& help) {
  const auto choose = [&target, choices](const std::string& name) { target = choices.at(name); };
  return command.add_option_function<std::string>(flag, choose, help)
      ->check(CLI::IsMember(choices))
      ->type_name("");
}

/// Splits at the first equals sign.
inline std::pair<std::string, std::string> split_pair(const std::string& flag,
                                                      const std::string& text) {
  const size_t at = text.find('=');
  if (at == std::string::npos)
    throw CLI::ValidationError(flag, "expected two sides and =, got " + text);
  return {text.substr(0, at), text.substr(at + 1)};
}

inline Tensor parse_number(const std::string& text) {
  if (int64_t integer = 0; CLI::detail::lexical_cast(text, integer))
    return full({}, integer, DType::int64);
  if (double real = 0; CLI::detail::lexical_cast(text, real)) return full({}, real, DType::float64);
  throw CLI::ValidationError("--bind", "expected a number, got " + text);
}

template <class Integer>
Integer parse_integer(const std::string& flag, std::string_view text) {
  Integer value = 0;
  const std::from_chars_result parsed =
      std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc() || parsed.ptr != text.data() + text.size())
    throw CLI::ValidationError(flag, "expected an integer, got '" + std::string(text) + "'");
  return value;
}

/// Parses a shape such as "1x16x8x8".
inline Shape parse_shape(const std::string& flag, std::string_view text) {
  Shape shape;
  for (size_t begin = 0; begin <= text.size();) {
    if (shape.rank() == kMaxRank)
      throw CLI::ValidationError(flag, "too many axes in " + std::string(text));
    const size_t end = std::min(text.find('x', begin), text.size());
    shape.push_back(parse_integer<int64_t>(flag, text.substr(begin, end - begin)));
    begin = end + 1;
  }
  return shape;
}

inline void add_graph_flags(CLI::App& command, LoadOptions& options) {
  const auto add_pairs = [&](const std::string& flag, const std::string& type,
                             const std::string& help, auto use) {
    const auto use_all = [=](const std::vector<std::string>& texts) {
      for (const std::string& text : texts) std::apply(use, split_pair(flag, text));
    };
    return command.add_option_function<std::vector<std::string>>(flag, use_all, help)
        ->allow_extra_args(false)
        ->type_name(type)
        ->group("For ONNX");
  };
  command
      .add_flag("--auto-state", options.auto_state, "Finds the state pairs, and carries the rest")
      ->group("For ONNX");
  add_pairs("--state", "IN=OUT", "An input, and the output that feeds it; both may hold a *",
            [&options](const std::string& in, const std::string& out) {
              options.state.push_back({in, out});
            });
  command.add_flag("--carry-state", options.carry_state, "Carries the state that a graph hides")
      ->group("For ONNX");
  add_pairs("--time-axis", "IN=AXIS",
            "An input's time axis, where carried state leaves it in doubt",
            [&options](const std::string& in, const std::string& axis) {
              options.time_axes[in] = parse_integer<int>("--time-axis", axis);
            });
  add_pairs("--context", "IN=N", "Puts an input's last N values before its next chunk",
            [&options](const std::string& in, const std::string& size) {
              options.context[in] = parse_integer<int64_t>("--context", size);
            });
  add_pairs("--state-shape", "IN=SHAPE", "The shape of a state with open sizes, such as 1x16x8x8",
            [&options](const std::string& in, const std::string& shape) {
              options.state_shapes[in] = parse_shape("--state-shape", shape);
            });
  add_pairs("--bind", "IN=NUMBER", "Fixes an input, such as a sample rate",
            [&options](const std::string& in, const std::string& number) {
              options.bound_inputs[in] = parse_number(number);
            });
}

inline void add_limit_flags(CLI::App& command, Limits& limits) {
  const auto add = [&](const std::string& flag, int64_t& limit, const std::string& help) {
    command.add_option(flag, limit, help + " (default: " + std::to_string(limit) + ")")
        ->group("Limits");
  };
  add("--max-bytes", limits.max_bytes, "The memory of a file's tensors");
  add("--max-header-bytes", limits.max_header_bytes,
      "The size of a safetensors header or an npz directory");
  add("--max-tensors", limits.max_tensors, "The items in a file");
  add("--max-depth", limits.max_depth, "Subgraphs inside subgraphs, and calls inside functions");
  add("--max-iterations", limits.max_iterations, "The iterations of a graph's loops in one call");
  add("--max-load-ms", limits.max_load_ms, "The time of loading a model");
  add("--max-run-bytes", limits.max_run_bytes, "The memory of one call of a graph");
  add("--max-operations", limits.max_operations, "The multiply-adds of one call of a graph");
}

inline void add_time_limit_flag(CLI::App& command,
                                std::optional<std::chrono::milliseconds>& limit) {
  const auto set = [&limit](int64_t milliseconds) { limit.emplace(milliseconds); };
  command
      .add_option_function<int64_t>("--time-limit-ms", set,
                                    "The time of one call of the model (default: none)")
      ->check(CLI::PositiveNumber)
      ->group("Limits");
}

inline void add_reject_nan_flag(CLI::App& command, bool& reject_nan) {
  command.add_flag("--reject-nan", reject_nan,
                   "Fails a chunk that would put NaN into its stream's state");
}

inline void add_precision_flag(CLI::App& command, Precision& precision) {
  add_choice(command, "--precision", precision, precisions(/*abbreviated=*/true),
             "Of the weights; smaller is faster, and not exact; tf32 is for a GPU (default: f32)");
}

inline void add_load_flags(CLI::App& command, LoadOptions& options) {
  options.keep_originals = false;
  add_choice(command, "--weights", options.weights, weight_sources(),
             "Who saved the weights (default: pytorch)");
  command.add_option("--prefix", options.prefix, "Picks one module out of a larger checkpoint");
  command.add_option("--embedding", options.embedding, "An embedding before it, by its name");
  command.add_option("--head", options.head, "A linear layer after it, by its name");
  command
      .add_option("--directions", options.directions,
                  "For each Keras layer, 2 if it is Bidirectional and otherwise 1, as in 2,1")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(CLI::Range(1, 2));
  add_choice(command, "--activation", options.activation, activations(),
             "The cell's activation (default: tanh)");
  add_choice(command, "--gate-activation", options.gate_activation, activations(),
             "The gates' activation (default: sigmoid); hard_sigmoid is Keras 2's");
  add_precision_flag(command, options.precision);
  add_graph_flags(command, options);
  add_limit_flags(command, options.limits);
}

inline void add_device_flag(CLI::App& command, Device& device) {
  const auto choose = [&device](const std::string& text) {
    const std::optional<Device> parsed = parse_device(text);
    if (!parsed)
      throw CLI::ValidationError("--device", "expected cpu, cuda or cuda:N, got " + text);
    device = *parsed;
  };
  command.add_option_function<std::string>("--device", choose, "cpu (the default), cuda or cuda:N");
}

}  // namespace nestrnn::cli
