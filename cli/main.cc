// The command line: its flags, its help, and its exit codes.
#include <cmath>
#include <cstdio>
#include <map>
#include <new>
#include <optional>

#include <CLI/CLI.hpp>

#include "commands.h"
#include "load_flags.h"
#include "nestrnn/core/log.h"
#include "nestrnn/core/version.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

constexpr int kBadInput = 1;
constexpr int kBadUsage = 2;

constexpr auto kExamples = R"(Examples:
  nestrnn demo
  nestrnn inspect lstm.safetensors
  nestrnn run lstm.safetensors input.npz -o output.npz
  nestrnn stream model.onnx frames.npz --state h=h_next -o output.npz
  nestrnn bench lstm.safetensors input.npz --json
  nestrnn tune lstm.safetensors speaker.npz -o state.safetensors

Exit codes: 0 for success, 1 for bad input, 2 for bad usage.)";

constexpr auto kRunExamples =
    R"(For a graph, INPUT holds its inputs by name. For weights, it holds
`input` [steps, batch, features], and optionally `lengths` [batch] and
state leaves such as `state/0/h` [batch, size]. A bare .npy is taken as `input`.
With --embedding, `input` is ids [steps, batch].

Examples:
  nestrnn run model.onnx input.npz -o output.npz
  nestrnn run lstm.safetensors input.npz -o output.npz
  nestrnn run checkpoint.safetensors input.npy --prefix encoder.
  nestrnn run tagger.safetensors ids.npy --embedding embed --head fc
  nestrnn run layer.npz input.npz --weights keras --batch-major -o output.npz)";

constexpr auto kStreamExamples =
    R"(For a graph, each input in FRAMES has a leading axis of frames, and so does each output.
An array named as a state input is the starting state, which is otherwise zeros.
For weights, the files are those of run.
FRAMES may also be a recording, such as a .wav, for a graph that takes samples.

Examples:
  nestrnn stream denoiser.onnx noisy.wav --auto-state -o clean.wav
  nestrnn stream silero_vad.onnx frames.npz --auto-state --context input=64 --bind sr=16000
  nestrnn stream tagger.onnx chunks.npz --carry-state -o output.npz)";

constexpr auto kBenchExamples =
    R"(With --streams, INPUT is that of one stream, and every stream is fed it. A frame is one
call of a graph, or one step of weights.

Examples:
  nestrnn bench lstm.safetensors input.npz --seconds 3 --json
  nestrnn bench model.onnx input.npz --state h=h_next --streams 64 --profile)";

constexpr auto kInspectExamples = R"(Examples:
  nestrnn inspect checkpoint.safetensors --prefix encoder.
  nestrnn inspect model.onnx --auto-state --check
  nestrnn inspect model.onnx input.npz --state h=h_next --plan
  nestrnn inspect model.onnx --auto-state --triton > config.pbtxt)";

constexpr auto kTuneExamples =
    R"(DATA holds `input`, optionally `lengths`, and `target`: floats like the output, for the
mean squared error, or an integer class for each step, for cross-entropy.

Example:
  nestrnn tune lstm.safetensors speaker.npz -o state.safetensors
  nestrnn run lstm.safetensors input.npz --initial-state state.safetensors)";

constexpr auto kDemoExamples =
    R"(The phonemes are ARPAbet, with 1 for stress, and the score is a log-probability. The
model was trained on the CMU Pronouncing Dictionary, (C) Carnegie Mellon University.

Examples:
  nestrnn demo colonel zeitgeist
  nestrnn demo --trace --beam 2 knight
  nestrnn demo --json - < words.txt)";

// Those of the flags that were given, as they could be given again.
std::vector<std::string> words_of(const std::vector<CLI::Option*>& flags) {
  std::vector<std::string> words;
  for (const CLI::Option* flag : flags) {
    for (const std::string& value : flag->results()) {
      const bool is_switch = flag->get_expected_max() == 0;
      if (is_switch && value == "true") {
        words.push_back(flag->get_name());
      } else if (is_switch || value.starts_with('-')) {
        words.push_back(flag->get_name() + "=" + value);
      } else {
        words.insert(words.end(), {flag->get_name(), value});
      }
    }
  }
  return words;
}

void add_job_flags(CLI::App& command, JobArguments& job, const std::string& data = "INPUT") {
  command.add_option("MODEL", job.model_path, "An ONNX graph, or weights as safetensors or npz")
      ->required();
  command.add_option(data, job.input_path, "Arrays, as npz, safetensors or npy")->required();
  command.add_flag("--batch-major", job.batch_major, "Input and output are [batch, steps, ...]");
  command.add_option("--initial-state", job.initial_state_path,
                     "A state that every row starts from, as tune writes");
  add_load_flags(command, job.load);
  add_device_flag(command, job.load.device);
  command.add_option("--threads", job.threads, "The most threads to use (default: 1)")
      ->check(CLI::Range(1, 1024));
}

// Unlike CLI::Range, it refuses NaN.
CLI::Validator number(const std::string& expected, bool (*is_fit)(double)) {
  const auto check = [=](const std::string& text) {
    return is_fit(std::strtod(text.c_str(), nullptr))
               ? ""
               : fmt::format("expected {}, got {}", expected, text);
  };
  return {check, ""};
}

std::string check_file_name(const std::string& path) {
  return path.empty() ? "expected a file name" : "";
}

void add_bench_flags(CLI::App& command, BenchArguments& bench) {
  command.add_option("--seconds", bench.seconds, "How long to measure (default: 1)")
      ->check(
          number("more than 0 and at most 86400", [](double x) { return x > 0 && x <= 86400; }));
  command.add_option("--streams", bench.streams, "Times batches of so many live streams")
      ->check(number("a whole number from 1 to 65536",
                     [](double x) { return x >= 1 && x <= 65536 && x == std::floor(x); }));
  command.add_flag("--profile", bench.profile, "Lists a graph's time by kernel");
  command.add_flag("--json", bench.json, "Prints median_us, p99_us and the rest as JSON");
}

void add_tune_flags(CLI::App& command, TuneArguments& tune) {
  const CLI::Validator count =
      number("1 to a billion", [](double x) { return x >= 1 && x <= 1e9; });
  const CLI::Validator positive =
      number("a number above 0", [](double x) { return x > 0 && std::isfinite(x); });
  const CLI::Validator fraction = number("0 to under 1", [](double x) { return x >= 0 && x < 1; });
  const auto add = [&](const std::string& flag, auto& value, const std::string& help) {
    return command.add_option(flag, value, fmt::format("{} (default: {})", help, value));
  };
  add("--epochs", tune.epochs, "Passes over the training rows")->check(count);
  add("--batch-size", tune.batch_size, "Rows in a step")->check(count);
  add("--learning-rate", tune.learning_rate, "The size of a step")->check(positive);
  add_choice(command, "--optimizer", tune.use_sgd,
             std::map<std::string, bool>{{"adam", false}, {"sgd", true}},
             "The method (default: adam)");
  add("--momentum", tune.momentum, "For sgd")->check(fraction);
  add("--clip-norm", tune.clip_norm, "The largest norm of a gradient")->check(positive);
  add("--held-out", tune.held_out, "The share of rows that only measure the loss")->check(fraction);
  add("--seed", tune.seed, "For holding out and shuffling rows");
}

void add_demo_flags(CLI::App& command, DemoArguments& demo) {
  command.add_option("WORD", demo.words, "Words to pronounce; - reads them from standard input");
  command.add_option("--beam", demo.beam, "Pronunciations to keep and show (default: 4)")
      ->check(CLI::Range(1, 256));
  command.add_option("--batch-size", demo.batch_size, "The most words at once (default: 64)")
      ->check(CLI::Range(1, 1024));
  CLI::Option* json = command.add_flag("--json", demo.json, "Prints a line of JSON for each word");
  command.add_flag("--trace", demo.trace, "Shows each step's beams and attention")->excludes(json);
  add_precision_flag(command, demo.precision);
  add_device_flag(command, demo.device);
}

void log_to_terminal(bool verbose) {
  const auto print = [](LogLevel level, std::string_view message) {
    fmt::print(stderr, "nestrnn: {}{}\n", level == LogLevel::warning ? "warning: " : "", message);
  };
  set_log_sink(print, verbose ? LogLevel::debug : LogLevel::warning);
}

int report(std::string_view message, int code) {
  std::fputs(("nestrnn: " + escaped(message) + "\n").c_str(), stderr);
  return code;
}

int dispatch(int argc, char** argv) {
  CLI::App app("Runs recurrent networks over nested state.", "nestrnn");
  bool verbose = false;
  app.set_version_flag("--version", "nestrnn " + std::string(version()));
  app.add_flag("-v,--verbose", verbose, "Says what is being done, on standard error");
  app.require_subcommand(0, 1)->fallthrough()->footer(kExamples);
  app.parse_complete_callback([&] { log_to_terminal(verbose); });

  JobArguments job;
  std::string output;
  CLI::App& run = *app.add_subcommand("run", "Runs a model over a batch of sequences");
  add_job_flags(run, job);
  add_time_limit_flag(run, job.time_limit);
  run.add_option(
         "-o,--output", output,
         "An .npz or .safetensors for the output and final state, or an .npy for the output "
         "alone (default: print a summary)")
      ->check(check_file_name);
  run.footer(kRunExamples)->callback([&] { run_command(job, output); });

  CLI::App& stream = *app.add_subcommand("stream", "Feeds a model frames, one by one");
  add_job_flags(stream, job, "FRAMES");
  add_time_limit_flag(stream, job.time_limit);
  std::optional<int64_t> frame_size;
  stream
      .add_option("--frame-size", frame_size,
                  "The samples in a frame of a recording, if the graph takes any number")
      ->check(CLI::Range(1, 1 << 24));
  stream
      .add_option("-o,--output", output, "An .npz, .safetensors or .wav (default: print a summary)")
      ->check(check_file_name);
  stream.footer(kStreamExamples)->callback([&] { stream_command(job, frame_size, output); });

  BenchArguments timing;
  CLI::App& bench = *app.add_subcommand("bench", "Times what run computes, or serving streams");
  add_job_flags(bench, job);
  add_time_limit_flag(bench, job.time_limit);
  add_bench_flags(bench, timing);
  bench.footer(kBenchExamples)->callback([&] { bench_command(job, timing); });

  TuneArguments tuning;
  CLI::App& tune = *app.add_subcommand("tune", "Learns an initial state, with the weights frozen");
  add_job_flags(tune, job, "DATA");
  tune.add_option("-o,--output", output, "The .safetensors to write")
      ->required()
      ->check([](const std::string& path) {
        return path.ends_with(".npz") || path.ends_with(".npy") ? "a state is saved as safetensors"
                                                                : check_file_name(path);
      });
  add_tune_flags(tune, tuning);
  tune.footer(kTuneExamples)->callback([&] {
    if (tune.count("--momentum") > 0 && !tuning.use_sgd)
      throw CLI::ValidationError("--momentum", "it needs --optimizer sgd");
    tune_command(job, tuning, output);
  });

  CLI::App& inspect = *app.add_subcommand("inspect", "Shows a file's tensors and the model in it");
  inspect.add_option("FILE", job.model_path, "An ONNX, safetensors, npz or npy file")->required();
  add_load_flags(inspect, job.load);
  const std::vector<CLI::Option*> load_flags =
      inspect.get_options([](const CLI::Option* option) { return !option->get_positional(); });
  bool plan = false;
  CLI::Option* plan_flag =
      inspect.add_flag("--plan", plan, "Prints the kernels that a graph compiles to");
  bool check = false;
  inspect.add_flag("--check", check, "Exits with 1 unless the model loads with these flags");
  inspect.add_option("INPUT", job.input_path, "Inputs as for run, whose shapes the plan is for")
      ->needs(plan_flag);
  bool triton = false;
  inspect.add_flag("--triton", triton, "Prints a config.pbtxt that serves it with these flags")
      ->excludes(plan_flag);
  inspect.footer(kInspectExamples)->callback([&] {
    if (triton) return print_triton_config(job.model_path, job.load, words_of(load_flags));
    plan ? print_plan(job) : inspect_command(job.model_path, job.load, check);
  });

  app.add_subcommand("convert", "Converts a PyTorch or Keras file; it needs the Python package")
      ->prefix_command()
      ->fallthrough(false)
      ->callback([] {
        throw Error(ErrorCode::unsupported,
                    "convert is in the Python package, since PyTorch or Keras must read the file. "
                    "Install that with its torch or keras extra, and use its nestrnn command");
      });

  DemoArguments words;
  CLI::App& demo = *app.add_subcommand("demo", "Pronounces English words, with a model built in");
  add_demo_flags(demo, words);
  demo.footer(kDemoExamples)->callback([&] { demo_command(words); });

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    return report(std::string(error.what()) + " (see --help)", kBadUsage);
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kBadUsage;
  }
  return std::fflush(stdout) == 0 ? 0 : report("can't write to standard output", kBadInput);
}

}  // namespace
}  // namespace nestrnn::cli

int main(int argc, char** argv) {
  using namespace nestrnn::cli;
  try {
    return dispatch(argc, argv);
  } catch (const std::bad_alloc&) {
    return report("out of memory", kBadInput);
  } catch (const std::exception& error) {
    return report(error.what(), kBadInput);
  }
}
