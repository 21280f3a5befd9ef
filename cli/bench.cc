#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "commands.h"
#include "graph_job.h"
#include "live_streams.h"
#include "nestrnn/core/ops.h"
#include "profile.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Call = std::function<void()>;

constexpr double kGroupMicroseconds = 200;
constexpr size_t kMinSamples = 5;
constexpr size_t kMaxSamples = 1'000'000;

// What was measured, for people and as members of a JSON object.
struct Report {
  std::string text;
  std::string json;
  int64_t calls = 0;
  std::optional<Profile> profile;
};

double microseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// Sorted samples of microseconds per call. Each sample is the mean of `group` calls.
std::vector<double> sample(const Call& call, int64_t group, double seconds) {
  std::vector<double> samples;
  for (const auto begin = Clock::now();
       samples.size() < kMinSamples ||
       (samples.size() < kMaxSamples && microseconds_since(begin) < seconds * 1e6);) {
    const auto start = Clock::now();
    for (int64_t i = 0; i < group; ++i) call();
    samples.push_back(microseconds_since(start) / static_cast<double>(group));
  }
  std::ranges::sort(samples);
  return samples;
}

double percentile(const std::vector<double>& sorted, size_t percent) {
  return sorted[sorted.size() * percent / 100];
}

// Makes separate calls, since the profiler would slow the timed ones.
std::optional<Profile> profile_if_asked(const Call& call, int64_t frames_in_call,
                                        const BenchArguments& bench) {
  if (!bench.profile) return std::nullopt;
  const detail::Profiler profiler;
  const int64_t calls = std::ssize(sample(call, 1, bench.seconds));
  return Profile(profiler.times(), calls * frames_in_call);
}

Report time_calls(const JobArguments& arguments, const BenchArguments& bench) {
  const std::unique_ptr<Job> job = make_job(arguments);
  const Call call = [&] { job->run(); };
  const double warm = percentile(sample(call, 1, bench.seconds / 5), 50);
  // Reading the clock would weigh on a very short call, so the median comes from groups of them.
  // Groups would hide the slow calls, so the tail comes from single ones.
  const auto group = static_cast<int64_t>(std::max(1.0, kGroupMicroseconds / std::max(warm, 0.01)));
  const std::vector<double> grouped = sample(call, group, bench.seconds * (group > 1 ? 0.75 : 1));
  const std::vector<double> single = group > 1 ? sample(call, 1, bench.seconds / 4) : grouped;
  const double median = percentile(grouped, 50);
  const double p99 = std::max(median, percentile(single, 99));
  return {
      .text = fmt::format("{}\nmedian {:.2f} µs, p99 {:.2f} µs", job->description(), median, p99),
      .json = fmt::format(R"("median_us": {:.4f}, "p99_us": {:.4f})", median, p99),
      .calls = std::ssize(grouped) * group,
      .profile = profile_if_asked(call, 1, bench)};
}

Report time_streams(const JobArguments& arguments, const BenchArguments& bench, int64_t batch) {
  LiveStreams streams(arguments, batch);
  const Call call = [&] { streams.step(); };
  sample(call, 1, bench.seconds / 5);
  const std::vector<double> samples = sample(call, 1, bench.seconds);
  const double p50 = percentile(samples, 50);
  const double p99 = percentile(samples, 99);
  // A server must get through its slow batches too, so the rate comes from all of them.
  const double rate = static_cast<double>(streams.frames_in_batch() * std::ssize(samples)) * 1e6 /
                      std::accumulate(samples.begin(), samples.end(), 0.0);
  return {
      .text = fmt::format("{}\n{:.0f} frames a second, in batches of {} of {} open streams\n"
                          "a batch: p50 {:.2f} µs, p99 {:.2f} µs",
                          streams.description(), rate, batch, streams.open_streams(), p50, p99),
      .json = fmt::format(R"("median_us": {:.4f}, "p99_us": {:.4f}, )"
                          R"("frames_per_second": {:.1f}, "frames_per_batch": {}, )"
                          R"("streams": {}, "open_streams": {})",
                          p50, p99, rate, streams.frames_in_batch(), batch, streams.open_streams()),
      .calls = std::ssize(samples),
      .profile = profile_if_asked(call, streams.frames_in_batch(), bench)};
}

// The largest relative error of any output: max|output - float32 output| / max|float32 output|.
double error_against_float32(JobArguments arguments) {
  const Arrays rounded = make_job(arguments)->results();
  arguments.load.precision = Precision::float32;
  double worst = 0;
  for (const auto& [name, exact] : make_job(arguments)->results()) {
    if (!is_floating(exact.dtype()) || exact.size() == 0) continue;
    if (rounded.at(name).shape() != exact.shape()) return HUGE_VAL;
    const Tensor expected = cast(exact, DType::float64);
    const Tensor got = cast(rounded.at(name), DType::float64);
    const auto difference =
        reduce_max(where(equal(got, expected), 0, abs(got - expected))).item<double>();
    if (difference == 0) continue;
    const double share = difference / reduce_max(abs(expected)).item<double>();
    worst = std::isnan(share) ? HUGE_VAL : std::max(worst, share);
  }
  return worst;
}

void add_error(const JobArguments& arguments, Report& report) {
  const double error = error_against_float32(arguments);
  report.text.insert(
      report.text.find('\n'),
      fmt::format(
          "\nerror against float32, on this input: {:.2g}% of the largest value of an output",
          100 * error));
  report.json += fmt::format(R"(, "relative_error": {})",
                             std::isfinite(error) ? fmt::format("{:.3e}", error) : "null");
}

}  // namespace

void bench_command(const JobArguments& arguments, const BenchArguments& bench) {
  if (bench.profile) require_graph("--profile", arguments.model_path, arguments.load);
  Report report =
      bench.streams ? time_streams(arguments, bench, *bench.streams) : time_calls(arguments, bench);
  if (arguments.load.precision != Precision::float32) add_error(arguments, report);

  const Device device = arguments.load.device;
  const std::string where = device.is_cpu() ? instruction_set() : to_string(device);

  if (bench.json) {
    fmt::print(R"({{{}, "calls": {}, "threads": {}, "kernels": "{}"{}}})"
               "\n",
               report.json, report.calls, arguments.threads, where,
               report.profile ? R"(, "profile": )" + report.profile->json() : "");
  } else {
    fmt::print("{} ({} calls, {} thread{}, {})\n{}", report.text, report.calls, arguments.threads,
               arguments.threads == 1 ? "" : "s", where,
               report.profile ? report.profile->text() : "");
  }
}

}  // namespace nestrnn::cli
