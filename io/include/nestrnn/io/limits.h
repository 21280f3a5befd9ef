#pragma once

#include <cstdint>

namespace nestrnn {

/// Resource limits for loading and running a file. A load or run that exceeds one throws
/// limit_exceeded, with the limit's name in the message.
struct Limits {
  /// The memory of a file's tensors, and of the constants that a graph computes from them. A
  /// model's whole load, with its packed weights, may take 8 times as much.
  int64_t max_bytes = int64_t{16} << 30;

  /// The size of a safetensors header (names, shapes and metadata), or of an npz's zip directory.
  int64_t max_header_bytes = int64_t{16} << 20;

  /// The number of arrays in a file; or of tensors, nodes and attributes in a graph.
  int64_t max_tensors = 1'000'000;

  /// The nesting depth of subgraphs, and of function calls. Each level takes up to 4 KB of stack.
  int64_t max_depth = 32;

  /// The iterations of all of a graph's Loop and Scan nodes in one call.
  int64_t max_iterations = 1'000'000;

  /// The milliseconds that loading a model may take.
  int64_t max_load_ms = 600'000;

  /// The memory of the values that a graph holds at once, in one call for one stream.
  int64_t max_run_bytes = int64_t{16} << 30;

  /// The multiply-adds and other results that a graph computes in one call for one stream, or for
  /// its constants while it loads. The default is some minutes of work for one CPU core.
  int64_t max_operations = 10'000'000'000'000;
};

}  // namespace nestrnn
