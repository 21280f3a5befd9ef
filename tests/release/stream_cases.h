// The graphs whose streams the release exported. Each has a folder in tests/data/release, with:
//
//   streams.safetensors  what Streams::export_state gave
//   later.safetensors    the frames that came next, and the release's answers, as the nest
//                        {inputs, outputs, state}, whose state is by Model::state_names
#pragma once

#include "support/graphs.h"

namespace nestrnn::test {

struct StreamCase {
  std::string name;
  std::filesystem::path model;
  LoadOptions options;
  Shape frame;  ///< Of the graph's one input.
};

inline void PrintTo(const StreamCase& stream, std::ostream* out) { *out << stream.name; }

inline std::filesystem::path release_file(const std::string& name, const std::string& file) {
  return data_file("release/" + name + "/" + file);
}

inline std::vector<StreamCase> stream_cases() {
  const auto exported = [](const std::string& name, const LoadOptions& options,
                           const Shape& frame) {
    return StreamCase{name, onnx_case(name), options, frame};
  };
  // These graphs are kept as files, since a fingerprint is of the bytes.
  const auto written = [](const std::string& name, const LoadOptions& options, const Shape& frame) {
    return StreamCase{name, release_file(name, "model.onnx"), options, frame};
  };
  return {
      exported("script-gru-chunk", {.state = {{"state", "state_out"}}}, {1, 3, 6}),
      exported("script-policy-step", {.state = {{"h_in", "h_out"}, {"c_in", "c_out"}}}, {1, 8}),
      exported("dynamo-lstm-cell-step", {.state = {{"h", "h_next"}, {"c", "c_next"}}}, {1, 7}),
      exported("script-layernorm-loop", {.state = {{"h0", "hn"}, {"c0", "cn"}}}, {1, 1, 4}),
      exported("script-gru-stacked-batch-first", {.carry_state = true}, {1, 2, 4}),
      exported("script-last-step-classifier", {.carry_state = true}, {1, 2, 7}),
      written("bound-rate",
              {.state = {{"level", "level_out"}, {"samples", "samples_out"}},
               .bound_inputs = {{"rate", full({}, 16, DType::int64)}}},
              {1, 3}),
      written("shifting-cache", {.state = {{"near", "near_out"}, {"far", "far_out"}}}, {1, 3, 2})};
}

}  // namespace nestrnn::test
