// The flags that say how to load a model, which the example server shares. They are inline, since
// each file that includes the parser is slow to compile.
#pragma once

#include <charconv>
#include <map>
#include <optional>
#include <string>

#include <CLI/CLI.hpp>

#include "nestrnn/io/load_options.h"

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

inline void add_load_flags(CLI::App& command, LoadOptions& options) {
  const std::map<std::string, WeightSource> sources{{"pytorch", WeightSource::pytorch},
                                                    {"keras", WeightSource::keras}};
  const std::map<std::string, Activation> activations{
      {"tanh", Activation::tanh()},
      {"relu", Activation::relu()},
      {"sigmoid", Activation::sigmoid()},
      {"softsign", Activation::softsign()},
      {"linear", Activation::linear()},
      {"hard_sigmoid", Activation::hard_sigmoid()},
      {"hard_sigmoid_keras3", Activation::hard_sigmoid(1.0 / 6)}};
  add_choice(command, "--weights", options.weights, sources,
             "Who saved the weights (default: pytorch)");
  command.add_option("--prefix", options.prefix, "Picks one module out of a larger checkpoint");
  add_choice(command, "--activation", options.activation, activations,
             "The cell's activation (default: tanh)");
  add_choice(command, "--gate-activation", options.gate_activation, activations,
             "The gates' activation (default: sigmoid); hard_sigmoid is Keras 2's");
}

/// Nothing, unless the text is cpu, cuda or cuda:N.
inline std::optional<Device> parse_device(std::string_view text) {
  if (text == "cpu") return Device::cpu();
  if (text == "cuda") return Device::cuda();
  if (!text.starts_with("cuda:")) return std::nullopt;
  int index = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result parsed = std::from_chars(text.data() + 5, end, index);
  if (parsed.ec != std::errc() || parsed.ptr != end || index < 0) return std::nullopt;
  return Device::cuda(index);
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
