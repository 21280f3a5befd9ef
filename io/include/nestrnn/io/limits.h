#pragma once

#include <cstdint>

namespace nestrnn {

/// What a file may ask for. Past one of these, a load or a run throws limit_exceeded, and names it.
struct Limits {
  /// The memory of a file's tensors, and of the constants that a graph computes from them. A
  /// model's whole load, with its packed weights, may take 8 times as much.
  int64_t max_bytes = int64_t{16} << 30;

  /// The names, shapes and metadata of a safetensors file, or the directory of an npz.
  int64_t max_header_bytes = int64_t{16} << 20;

  /// The arrays in a file; or the tensors, nodes and attributes of a graph.
  int64_t max_tensors = 1'000'000;

  /// Subgraphs inside subgraphs, and calls inside functions. Each level takes up to 4 KB of stack.
  int64_t max_depth = 32;

  /// The turns of all of a graph's Loop and Scan nodes in one run.
  int64_t max_iterations = 1'000'000;
};

}  // namespace nestrnn
