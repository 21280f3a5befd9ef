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

  /// The iterations of all of a graph's Loop and Scan nodes in one call.
  int64_t max_iterations = 1'000'000;

  /// The milliseconds that loading a model may take.
  int64_t max_load_ms = 600'000;

  /// The memory of the values that a graph holds at once, in one call for one stream.
  int64_t max_run_bytes = int64_t{16} << 30;

  /// The multiply-adds and other results that a graph computes in one call for one stream, or for
  /// its constants while it loads. The default takes a core some minutes.
  int64_t max_operations = 10'000'000'000'000;
};

}  // namespace nestrnn
