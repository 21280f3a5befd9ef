// Each command has a file. Only main.cc knows the parser, which is slow to compile.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "job.h"

namespace nestrnn::cli {

/// With no `output_path`, it prints a summary.
void run_command(const JobArguments& arguments, const std::string& output_path);

/// `frame_size` is for a recording, when the graph's input size is unknown.
void stream_command(const JobArguments& arguments, std::optional<int64_t> frame_size,
                    const std::string& output_path);
void stream_recording(const JobArguments& arguments, std::optional<int64_t> frame_size,
                      const std::string& output_path);

struct BenchArguments {
  double seconds = 1;
  std::optional<int64_t> streams;  ///< If set, times `Streams` in batches of this size.
  bool profile = false;
  bool json = false;
};

void bench_command(const JobArguments& arguments, const BenchArguments& bench);

struct TuneArguments {
  int64_t epochs = 30;
  int64_t batch_size = 32;
  double learning_rate = 0.05;
  bool use_sgd = false;
  double momentum = 0.9;
  double clip_norm = 1;
  double held_out = 0.2;
  uint64_t seed = 0;
};

void tune_command(const JobArguments& job, const TuneArguments& settings,
                  const std::string& output_path);

/// With `check`, it ends by throwing if the model does not load.
void inspect_command(const std::string& path, const LoadOptions& options, bool check);

/// `inspect --plan`.
void print_plan(const JobArguments& arguments);

/// `inspect --triton`. `flags` are the arguments that `options` was parsed from.
void print_triton_config(const std::string& path, const LoadOptions& options,
                         std::vector<std::string> flags);

struct DemoArguments {
  std::vector<std::string> words;
  int64_t beam = 4;
  int64_t batch_size = 64;
  bool json = false;
  bool trace = false;
  Precision precision = Precision::float32;
  Device device;
};

void demo_command(const DemoArguments& arguments);

}  // namespace nestrnn::cli
