// Each command has a file. Only main.cc knows the parser, which is slow to compile.
#pragma once

#include <string>

#include "job.h"

namespace nestrnn::cli {

/// With no `output_path`, it prints a summary.
void run_command(const JobArguments& arguments, const std::string& output_path);

struct BenchArguments {
  double seconds = 1;
  bool json = false;
};

void bench_command(const JobArguments& arguments, const BenchArguments& bench);

void inspect_command(const std::string& path, const LoadOptions& options);

void demo_command();

}  // namespace nestrnn::cli
