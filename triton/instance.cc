#include "instance.h"

#include <algorithm>
#include <bit>

#include <fmt/format.h>

#include "nestrnn/core/creation.h"
#include "nestrnn/core/error.h"
#include "nestrnn/core/layout.h"
#include "nestrnn/nest/algorithms.h"

namespace nestrnn::triton {
namespace {

std::variant<Streams, Session> runner_for(const Model& model, const Config& config) {
  try {
    return Streams(model, config.streams);
  } catch (const Error& error) {
    const bool needs_streams =
        config.forget_after ||
        std::ranges::any_of(config.streams.initial_state.leaves(), &Tensor::defined);
    if (error.code() != ErrorCode::unsupported || needs_streams) throw;
    const auto has_rows = [](const TensorSpec& x) { return x.has_rank() && x.shape().rank() > 0; };
    if (!std::ranges::all_of(model.cell().spec().output.leaves(), has_rows)) throw;
    return Session(model, config.streams.session);
  }
}

// Lengths within a factor of two, so that one long chunk can't pad a whole batch to its size.
bool can_share_a_batch(const Job& a, const Job& b) {
  const auto has_frames_like = [](const Tensor& x, const Tensor& y) {
    return x.device() == y.device() && std::equal(x.shape().begin() + 2, x.shape().end(),
                                                  y.shape().begin() + 2, y.shape().end());
  };
  const auto length_bucket = [](const Job& job) {
    return std::bit_width(static_cast<uint64_t>(job.steps()) | 7);
  };
  return a.ends == b.ends && length_bucket(a) == length_bucket(b) &&
         std::ranges::equal(a.inputs, b.inputs, has_frames_like);
}

// Transposes between [rows, steps, ...] and [steps, rows, ...].
Tensor swap_leading_axes(const Tensor& x) {
  Axes order{1, 0};
  for (int axis = 2; axis < x.rank(); ++axis) order.push_back(axis);
  return transpose(x, order).contiguous();
}

Tensor padded(const Tensor& x, int64_t steps) {
  if (x.shape(1) == steps) return x;
  Shape rest = x.shape();
  rest[1] = steps - x.shape(1);
  return concat({x, zeros(rest, x.dtype(), x.device())}, 1);
}

}  // namespace

Instance::Instance(const Model& model, const Config& config)
    : model_(model),
      capacity_(config.streams.capacity),
      forget_after_(config.forget_after),
      runner_(runner_for(model, config)) {}

// Expires streams only when the table is full: under a backlog, a live sequence can look idle too.
StreamId Instance::open_stream(Streams& streams) {
  if (streams.size() == capacity_ && forget_after_ && streams.expire(*forget_after_).empty()) {
    throw Error(ErrorCode::overloaded,
                "the table is full of sequences that never ended, until they time out");
  }
  streams.open(next_stream_);
  return next_stream_++;
}

void Instance::begin(Job& job) {
  Streams* streams = std::get_if<Streams>(&runner_);
  if (streams == nullptr) return;
  if (job.starts) {
    int64_t rows = job.error ? 0 : job.rows();
    if (!job.sequence.empty()) rows = 1;
    job.streams.reserve(rows);
    while (std::ssize(job.streams) < rows) job.streams.push_back(open_stream(*streams));
  } else if (!job.error && !streams->contains(job.streams.at(0))) {
    throw Error(ErrorCode::not_found,
                fmt::format("sequence {} has no state: it timed out, or its start failed",
                            detail::escaped(job.sequence)));
  }
}

void Instance::end(const Job& job) {
  for (const StreamId stream : job.streams) {
    auto& streams = std::get<Streams>(runner_);
    if (streams.contains(stream)) streams.close(stream);
  }
}

void Instance::run_batch(Batch batch) {
  std::vector<StreamId> ids;
  std::vector<int64_t> lengths;
  for (const Job* job : batch) {
    ids.insert(ids.end(), job->streams.begin(), job->streams.end());
    lengths.insert(lengths.end(), job->rows(), job->steps());
  }
  const int64_t longest = std::ranges::max(lengths);
  std::vector<Tensor> leaves(batch[0]->inputs.size());
  std::vector<Tensor> parts(batch.size());
  const CellSpec& spec = model_.cell().spec();
  for (size_t leaf = 0; leaf < leaves.size(); ++leaf) {
    for (size_t i = 0; i < batch.size(); ++i) parts[i] = padded(batch[i]->inputs[leaf], longest);
    leaves[leaf] = swap_leading_axes(concat(parts, 0)).to(model_.device());
  }
  const Nest<Tensor> inputs =
      pack_sequence_as(spec.input.value_or(Nest<TensorSpec>()), std::move(leaves));
  const Tensor steps = Tensor::of<int64_t>(lengths, {std::ssize(lengths)});

  Nest<Tensor> outputs;
  if (auto* streams = std::get_if<Streams>(&runner_)) {
    outputs =
        batch[0]->ends ? streams->finish(ids, inputs, steps) : streams->step(ids, inputs, steps);
  } else {
    outputs = std::get<Session>(runner_).run(inputs, {.lengths = steps}).outputs;
  }

  // The streams have advanced, so a failure from here on must not make them run again.
  try {
    for (const Tensor& output : outputs.leaves()) {
      const Tensor all = swap_leading_axes(output.to(batch[0]->inputs[0].device()));
      const int64_t flush = all.shape(1) - longest;
      for (int64_t row = 0; Job * job : batch) {
        const Tensor rows = slice(all, 0, row, row + job->rows());
        job->outputs.push_back(slice(rows, 1, 0, job->steps() + flush).contiguous());
        row += job->rows();
      }
    }
  } catch (...) {
    for (Job* job : batch) job->error = std::current_exception();
  }
}

// A batch that fails has changed nothing, so each half is retried until the failing requests are
// isolated.
void Instance::run_or_bisect(Batch batch) noexcept {
  try {
    return run_batch(batch);
  } catch (...) {
    if (batch.size() == 1) {
      batch[0]->error = std::current_exception();
      return;
    }
  }
  run_or_bisect(batch.first(batch.size() / 2));
  run_or_bisect(batch.subspan(batch.size() / 2));
}

void Instance::run(std::span<Job> jobs) {
  std::vector<Job*> remaining;
  remaining.reserve(jobs.size());
  for (Job& job : jobs) {
    try {
      begin(job);
    } catch (...) {
      job.error = std::current_exception();
    }
    if (!job.error) remaining.push_back(&job);
  }
  for (auto first = remaining.begin(); first != remaining.end();) {
    const auto last = std::partition(first + 1, remaining.end(), [&](const Job* job) {
      return can_share_a_batch(**first, *job);
    });
    run_or_bisect({first, last});
    first = last;
  }
  for (const Job& job : jobs) {
    if (job.ends) end(job);
  }
}

}  // namespace nestrnn::triton
