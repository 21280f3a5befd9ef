// An inference server for one model: see docs/server.md.
#include <cstdio>

#include <sched.h>

#include "cli/check_output.h"
#include "cli/load_flags.h"
#include "http.h"
#include "nestrnn/io/initial_state.h"

namespace nestrnn::server {
namespace {

struct Settings {
  std::string model_path;
  std::string name = "model";
  std::string initial_state_path;
  std::string restore_path;
  std::string save_path;
  int idle_seconds = 600;
  int64_t max_wait_us = 0;
  int batchers = 0;
  LoadOptions load;
  StreamsOptions streams;
  BatcherOptions batcher;
  HttpOptions http;
};

void add_flags(CLI::App& app, Settings& to) {
  app.add_option("MODEL", to.model_path, "The model's file")->required();
  cli::add_load_flags(app, to.load);
  cli::add_time_limit_flag(app, to.streams.session.time_limit);
  cli::add_reject_nan_flag(app, to.streams.reject_nan);
  cli::add_device_flag(app, to.load.device);
  app.add_option("--initial-state", to.initial_state_path, "What `nestrnn tune` wrote");
  app.add_option("--restore", to.restore_path, "Opens the streams that --save wrote");
  app.add_option("--save", to.save_path, "Where to write the open streams on SIGTERM");
  app.option_defaults()->always_capture_default();
  app.add_option("--name", to.name, "The model's name in routes");
  app.add_option("--host", to.http.host, "The address to listen on");
  app.add_option("--port", to.http.port, "0 picks a free one")->check(CLI::Range(0, 65535));
  app.add_option("--max-connections", to.http.connections, "The most that are served at once")
      ->check(CLI::Range(1, 4096));
  app.add_option("--max-request-bytes", to.http.max_request_bytes, "The largest body")
      ->check(CLI::PositiveNumber);
  app.add_option("--batchers", to.batchers, "Batches that run at once; 0 fills the cores")
      ->check(CLI::Range(0, 1024));
  app.add_option("--threads", to.streams.session.threads, "The most for one batch");
  app.add_option("--capacity", to.streams.capacity, "The most open sequences");
  app.add_option("--idle-timeout-s", to.idle_seconds, "Ends a sequence that rests; 0 for never");
  app.add_option("--max-batch", to.batcher.max_batch, "The most requests in a batch");
  app.add_option("--max-wait-us", to.max_wait_us, "How long one may wait for a fuller batch");
  app.add_option("--max-queue", to.batcher.max_queue, "The most requests that may wait");
}

int batchers_for(const Settings& settings) {
  if (settings.batchers > 0) return settings.batchers;
  cpu_set_t cores;
  if (!settings.load.device.is_cpu() || ::sched_getaffinity(0, sizeof(cores), &cores) != 0)
    return 1;
  return std::max(1, CPU_COUNT(&cores) / std::max(1, settings.streams.session.threads));
}

void check_save_path(const Settings& settings) try {
  cli::check_output(settings.save_path, settings.model_path, settings.load,
                    {settings.initial_state_path});
  cli::check_safetensors_name(settings.save_path);
} catch (const Error& error) {
  throw CLI::ValidationError("--save", error.what());
}

void run(Settings& settings) {
  block_stop_signals();
  const Limits& limits = settings.load.limits;
  if (settings.idle_seconds != 0)
    settings.streams.idle_timeout = std::chrono::seconds(settings.idle_seconds);
  if (!settings.initial_state_path.empty())
    settings.streams.initial_state =
        load_initial_state(settings.initial_state_path, {.limits = limits}).values();
  settings.batcher.max_wait = std::chrono::microseconds(settings.max_wait_us);

  Shards shards(Model::load(settings.model_path, settings.load), batchers_for(settings),
                settings.streams, settings.batcher);
  if (!settings.restore_path.empty())
    shards.import_state(read_arrays(settings.restore_path, {.limits = limits}));
  Service service(settings.name, shards, limits);
  serve(service, settings.http);
  if (!settings.save_path.empty()) write_arrays(settings.save_path, shards.shut_down_and_export());
}

}  // namespace
}  // namespace nestrnn::server

int main(int argc, char** argv) try {
  CLI::App app("Serves a recurrent model over the KServe v2 HTTP protocol.", "nestrnn-server");
  nestrnn::server::Settings settings;
  nestrnn::server::add_flags(app, settings);
  try {
    app.parse(argc, argv);
    nestrnn::server::check_save_path(settings);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  nestrnn::server::run(settings);
} catch (const std::exception& error) {
  std::fprintf(stderr, "nestrnn-server: %s\n", error.what());
  return 1;
}
