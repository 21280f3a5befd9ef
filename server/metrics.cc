#include "metrics.h"

#include <cmath>

#include <fmt/format.h>

namespace nestrnn::server {

std::string metrics_text(const BatcherCounters& counters, int64_t open_streams,
                         int64_t nan_streams) {
  std::string text;
  std::string_view family;
  const auto start = [&](std::string_view name, std::string_view type, std::string_view help) {
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
    family = name;
  };
  const auto sample = [&](std::string_view suffix, auto value) {
    text += fmt::format("{}{} {}\n", family, suffix, value);
  };

  start("nestrnn_open_streams", "gauge", "Sequences whose state is held.");
  sample("", open_streams);
  start("nestrnn_nan_streams", "gauge", "Sequences whose state holds NaN.");
  sample("", nan_streams);
  start("nestrnn_queue_depth", "gauge", "Chunks that wait for a batch.");
  sample("", counters.queue_depth);
  start("nestrnn_chunks_total", "counter", "Chunks, by how they ended.");
  sample(R"({outcome="succeeded"})", counters.succeeded);
  sample(R"({outcome="failed"})", counters.failed);
  sample(R"({outcome="cancelled"})", counters.cancelled);
  sample(R"({outcome="refused"})", counters.refused);
  start("nestrnn_batch_size", "summary", "Chunks in a run of the model.");
  sample("_sum", counters.succeeded);
  sample("_count", counters.batches);

  start("nestrnn_latency_seconds", "histogram", "From joining the queue to the answer.");
  int64_t count = 0;
  for (size_t i = 0; i < counters.latency_buckets.size(); ++i) {
    const bool is_last = i + 1 == counters.latency_buckets.size();
    const std::string bound = is_last ? "+Inf" : fmt::to_string(std::exp2(i) / 1e6);
    sample(R"(_bucket{le=")" + bound + R"("})", count += counters.latency_buckets[i]);
  }
  sample("_sum", std::chrono::duration<double>(counters.total_latency).count());
  sample("_count", count);
  return text;
}

}  // namespace nestrnn::server
