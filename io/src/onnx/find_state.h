// The search for the inputs and outputs of a graph that are state.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "io/src/onnx/proto.h"

namespace nestrnn::internal::onnx {

struct FoundState {
  /// An input that may be state, and the outputs that could feed it, the likeliest first.
  struct Ambiguity {
    std::string input;
    std::vector<std::string> outputs;
  };

  std::vector<StatePair> pairs;  // in the order of the inputs
  std::vector<Ambiguity> ambiguities;
};

/// Finds the state pairs other than `known`. An input that has context is never state.
FoundState find_state(const ModelProto& model, std::span<const StatePair> known,
                      const std::map<std::string, int64_t>& context);

/// "a=x or a=y; b=y", for a message.
std::string list_ambiguities(const FoundState& found);

}  // namespace nestrnn::internal::onnx
