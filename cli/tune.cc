// Learns a model's initial state, with its weights frozen.
#include <algorithm>
#include <cmath>

#include "commands.h"
#include "data.h"
#include "nestrnn/nestrnn.h"
#include "output.h"
#include "progress.h"
#include "text.h"
#include "training_rows.h"

namespace nestrnn::cli {
namespace {

using Rows = std::vector<int64_t>;

void shuffle(Rows& rows, Random& random) {
  const std::vector<double> draws = random.uniform({std::ssize(rows)}).to_vector<double>();
  for (size_t i = 0; i < rows.size(); ++i) {
    std::swap(rows[i], rows[static_cast<size_t>(draws[i] * static_cast<double>(i + 1))]);
  }
}

double finite_loss(const Tensor& loss, const std::string& when) {
  const auto value = loss.item<float>();
  if (!std::isfinite(value)) {
    refuse(fmt::format(
        "the loss is {} {}, so nothing was written; look for NaN or huge values within the rows' "
        "lengths, or lower --learning-rate",
        std::isnan(value) ? "NaN" : "infinite", when));
  }
  return value;
}

Model load_for_gradients(JobArguments job) {
  job.load.keep_originals = true;
  return Model::load(job.model_path, job.load);
}

class Tuner {
 public:
  Tuner(const JobArguments& job, const TuneArguments& settings)
      : settings_(settings),
        device_(job.load.device),
        model_(load_for_gradients(job)),
        session_(model_, {.threads = job.threads}),
        examples_(TrainingRows::read(job, model_)),
        state_(read_initial_state(job.initial_state_path, model_, job.load)) {}

  const TrainingRows& examples() const { return examples_; }
  const TrainableInitialState& state() const { return state_; }

  // The mean loss over every step of these rows.
  double measure(const Rows& rows, const std::string& when) {
    double total = 0;
    double steps = 0;
    for_each_batch(rows, [&](const TrainingRows& batch) {
      const RnnResult result = session_.run(batch.input, {batch.lengths, state_(batch.rows())});
      const auto weight = static_cast<double>(batch.counted_steps());
      total += weight * finite_loss(batch.loss(result.outputs), when);
      steps += weight;
    });
    return total / steps;
  }

  void train(Rows rows, Random& random) {
    Optimizer optimizer = settings_.use_sgd
                              ? Optimizer(Sgd{settings_.learning_rate, settings_.momentum})
                              : Optimizer(Adam{settings_.learning_rate});
    Progress progress(settings_.epochs * ((std::ssize(rows) - 1) / settings_.batch_size + 1));
    for (int64_t epoch = 1; epoch <= settings_.epochs; ++epoch) {
      shuffle(rows, random);
      for_each_batch(rows, [&](const TrainingRows& batch) {
        const auto loss = [&](const Nest<Tensor>& parameters) {
          return batch.loss(dynamic_rnn(model_.cell(), batch.input,
                                        {batch.lengths, state_(batch.rows(), parameters)})
                                .outputs);
        };
        const auto [value, gradients] = value_and_grad(loss, state_.parameters());
        progress.advance(fmt::format("epoch {}, loss {:.4g}", epoch,
                                     finite_loss(value, fmt::format("in epoch {}", epoch))));
        state_.assign(optimizer.step(state_.parameters(),
                                     clip_by_global_norm(gradients, settings_.clip_norm)));
      });
    }
  }

 private:
  void for_each_batch(std::span<const int64_t> rows,
                      const std::function<void(const TrainingRows&)>& action) const {
    while (!rows.empty()) {
      const size_t count = std::min<size_t>(rows.size(), settings_.batch_size);
      action(examples_.gather_rows(std::exchange(rows, rows.subspan(count)).first(count), device_));
    }
  }

  TuneArguments settings_;
  Device device_;
  Model model_;
  Session session_;
  TrainingRows examples_;
  TrainableInitialState state_;
};

}  // namespace

void tune_command(const JobArguments& job, const TuneArguments& settings,
                  const std::string& output_path) {
  if (is_onnx(job.model_path)) refuse("tune takes a file of weights, and not an ONNX graph");
  check_output(output_path, job.model_path, job.load, {job.input_path});
  check_safetensors_name(output_path);
  Tuner tuner(job, settings);

  // A row with no steps has nothing to teach, or to measure.
  Rows rows;
  for (int64_t row = 0; const int64_t length : tuner.examples().lengths.to_vector<int64_t>()) {
    if (length > 0) rows.push_back(row);
    ++row;
  }
  const int64_t min_rows = settings.held_out > 0 ? 2 : 1;
  if (std::ssize(rows) < min_rows) {
    refuse(fmt::format("{}: expected rows with steps to train on and to hold out, got {}{}",
                       job.input_path, rows.size(), rows.empty() ? "" : "; use --held-out 0"));
  }
  Random random(settings.seed, DType::float64);
  shuffle(rows, random);
  const int64_t share = std::llround(settings.held_out * static_cast<double>(rows.size()));
  const auto cut = rows.end() - std::clamp<int64_t>(share, min_rows - 1, std::ssize(rows) - 1);
  const Rows trained(rows.begin(), cut);
  const Rows measured = cut == rows.end() ? trained : Rows(cut, rows.end());

  const double before =
      about(job.input_path, [&] { return tuner.measure(measured, "before training"); });
  const double after = about(job.input_path, [&] {
    tuner.train(trained, random);
    return tuner.measure(measured, "after training");
  });
  write_uninterrupted([&] { save_initial_state(output_path, tuner.state()); });
  fmt::print(
      "trained on {} rows for {} epochs\n{} loss on {} {} rows: {:.6g} before, {:.6g} after\n",
      trained.size(), settings.epochs,
      tuner.examples().has_classes() ? "cross-entropy" : "mean squared error", measured.size(),
      cut == rows.end() ? "training" : "held-out", before, after);
}

}  // namespace nestrnn::cli
