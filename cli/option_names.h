// What the values of load options are called, in the programs and in Python.
#pragma once

#include <charconv>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "nestrnn/io/load_options.h"

namespace nestrnn::cli {

inline std::map<std::string, WeightSource> weight_sources() {
  return {{"pytorch", WeightSource::pytorch}, {"keras", WeightSource::keras}};
}

inline std::map<std::string, Activation> activations() {
  return {{"tanh", Activation::tanh()},
          {"relu", Activation::relu()},
          {"sigmoid", Activation::sigmoid()},
          {"softsign", Activation::softsign()},
          {"linear", Activation::linear()},
          {"hard_sigmoid", Activation::hard_sigmoid()},
          {"hard_sigmoid_keras3", Activation::hard_sigmoid(1.0 / 6)}};
}

/// Flags abbreviate the names of floats, and Python spells them as NumPy does.
inline std::map<std::string, Precision> precisions(bool abbreviated) {
  return {{abbreviated ? "f32" : "float32", Precision::float32},
          {abbreviated ? "f16" : "float16", Precision::float16},
          {"int8", Precision::int8},
          {"tf32", Precision::tf32}};
}

/// Returns nullopt unless the text is cpu, cuda or cuda:N.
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

}  // namespace nestrnn::cli
