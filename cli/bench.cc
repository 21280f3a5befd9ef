#include <algorithm>
#include <chrono>
#include <vector>

#include "commands.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr double kGroupMicroseconds = 200;
constexpr size_t kFewestSamples = 5;
constexpr size_t kMostSamples = 1'000'000;

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// The sorted microseconds a call, with each sample the mean of `group` calls.
std::vector<double> sample(Job& job, int64_t group, double seconds) {
  std::vector<double> samples;
  for (const auto begin = Clock::now();
       samples.size() < kFewestSamples ||
       (samples.size() < kMostSamples && microseconds_since(begin) < seconds * 1e6);) {
    const auto start = Clock::now();
    for (int64_t i = 0; i < group; ++i) job.run();
    samples.push_back(microseconds_since(start) / static_cast<double>(group));
  }
  std::ranges::sort(samples);
  return samples;
}

double percentile(const std::vector<double>& sorted, size_t percent) {
  return sorted[sorted.size() * percent / 100];
}

}  // namespace

void bench_command(const JobArguments& arguments, const BenchArguments& bench) {
  const std::unique_ptr<Job> owned = make_job(arguments);
  Job& job = *owned;
  const double warm = percentile(sample(job, 1, bench.seconds / 5), 50);
  // Reading the clock would weigh on a very short call, so the median comes from groups of them.
  // Groups would hide the slow calls, so the tail comes from single ones.
  const auto group = static_cast<int64_t>(std::max(1.0, kGroupMicroseconds / std::max(warm, 0.01)));
  const std::vector<double> grouped = sample(job, group, bench.seconds * (group > 1 ? 0.75 : 1));
  const std::vector<double> single = group > 1 ? sample(job, 1, bench.seconds / 4) : grouped;
  const double median = percentile(grouped, 50);
  const double p99 = std::max(median, percentile(single, 99));
  const int64_t calls = std::ssize(grouped) * group;

  const Device device = arguments.load.device;
  const std::string where = device.is_cpu() ? instruction_set() : to_string(device);

  if (bench.json) {
    fmt::print(
        R"({{"median_us": {:.4f}, "p99_us": {:.4f}, "calls": {}, "threads": {}, "kernels": "{}"}})"
        "\n",
        median, p99, calls, arguments.threads, where);
  } else {
    fmt::print("{}\nmedian {:.2f} µs, p99 {:.2f} µs ({} calls, {} thread{}, {})\n",
               job.description(), median, p99, calls, arguments.threads,
               arguments.threads == 1 ? "" : "s", where);
  }
}

}  // namespace nestrnn::cli
