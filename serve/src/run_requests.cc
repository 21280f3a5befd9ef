#include "serve/src/run_requests.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "core/internal/backend.h"
#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "nest/internal/checks.h"
#include "nest/internal/sequences.h"
#include "nestrnn/core/creation.h"
#include "nestrnn/nest/algorithms.h"

namespace nestrnn::internal {
namespace {

const Tensor& first_leaf(const Request& request) { return request.chunk.input.leaves()[0]; }

int64_t steps_of(const Request& request) { return first_leaf(request).shape(0); }

// Chunks in one bucket differ in length at most fourfold, or are all short, so that one long chunk
// can't pad a whole batch to its size.
int length_bucket(const Request& request) {
  return static_cast<int>(std::bit_width(static_cast<uint64_t>(steps_of(request)) | 15) + 1) / 2;
}

bool can_share_a_batch(const Request& a, const Request& b) {
  const auto has_rows_like = [](const Tensor& x, const Tensor& y) {
    return x.dtype() == y.dtype() && x.device() == y.device() &&
           std::equal(x.shape().begin() + 1, x.shape().end(), y.shape().begin() + 1,
                      y.shape().end());
  };
  return length_bucket(a) == length_bucket(b) &&
         a.chunk.input.structure() == b.chunk.input.structure() &&
         std::ranges::equal(a.chunk.input.leaves(), b.chunk.input.leaves(), has_rows_like);
}

Tensor row_of(const Tensor& batch, int64_t row, int64_t steps) {
  const Tensor all = index_along(batch, 1, row);
  return steps == all.shape(0) ? all : narrow(all, 0, 0, steps);
}

// Pads and stacks the chunks to [longest, requests, ...].
Nest<Tensor> padded_inputs(const Requests& requests, Device device) {
  const auto [shortest, longest] = std::ranges::minmax(requests | std::views::transform(steps_of));
  Nest<Tensor> inputs = requests.front().chunk.input;
  for (size_t leaf = 0; leaf < inputs.leaves().size(); ++leaf) {
    Tensor& input = inputs.leaves()[leaf];
    Shape shape = input.shape().with_axis(1, std::ssize(requests));
    shape[0] = longest;
    const Tensor batch =
        (shortest < longest ? zeros : Tensor::empty)(shape, input.dtype(), input.device());
    for (int64_t row = 0; const Request& request : requests) {
      const Tensor& chunk = request.chunk.input.leaves()[leaf];
      if (chunk.size() > 0) backend_of(batch).copy(chunk, row_of(batch, row, chunk.shape(0)));
      ++row;
    }
    input = batch.to(device);
  }
  return inputs;
}

void run_batch(StreamTable& table, Requests& requests, const Nest<Tensor>& staged) {
  std::vector<StreamId> ids;
  std::vector<Boundaries> boundaries;
  std::vector<int64_t> lengths;
  for (const Request& request : requests) {
    ids.push_back(request.chunk.stream);
    boundaries.push_back({request.chunk.starts, request.chunk.ends});
    lengths.push_back(steps_of(request));
  }
  const int64_t longest = std::ranges::max(lengths);
  Nest<Tensor> outputs;
  const auto split_outputs = [&] {
    for (Tensor& leaf : outputs.leaves()) leaf = leaf.to(first_leaf(requests.front()).device());
    for (int64_t row = 0; Request & request : requests) {
      // A copy, since a view would keep the whole batch alive.
      const auto copy_row = [&](const Tensor& x) {
        const int64_t flush = request.chunk.ends ? x.shape(0) - longest : 0;
        return row_of(x, row, steps_of(request) + flush).clone();
      };
      request.output = map_structure(copy_row, outputs);
      ++row;
    }
    synchronize(first_leaf(requests.front()).device());  // a callback may read them at once
  };
  table.step({ids, is_none(staged) ? padded_inputs(requests, table.model().device()) : staged,
              Tensor::of<int64_t>(lengths, {std::ssize(lengths)}), boundaries, split_outputs},
             outputs);
}

// A batch that fails has changed nothing, so each half is retried until the failing requests are
// isolated.
int64_t run_or_bisect(StreamTable& table, Requests& requests,
                      const Nest<Tensor>& staged = {}) noexcept {
  try {
    run_batch(table, requests, staged);
    return 1;
  } catch (...) {
    if (requests.size() == 1) {
      requests.front().error = std::current_exception();
      return 0;
    }
  }
  Requests half;
  half.splice(half.end(), requests, std::next(requests.begin(), std::ssize(requests) / 2),
              requests.end());
  int64_t batches = run_or_bisect(table, requests);
  batches += run_or_bisect(table, half);
  requests.splice(requests.end(), half);
  return batches;
}

}  // namespace

void check_chunk(const Model& model, const Chunk& chunk) {
  // The spec's batch axis stands for the steps.
  if (const auto& specs = model.cell().spec().input)
    check_accepts("the chunk's input", *specs, chunk.input);
  const Tensor& first = leading_leaf("the chunk's input", chunk.input);
  check_rows("the chunk's input", chunk.input, first.shape(0), first.device());
}

Nest<Tensor> stage_inputs(const Model& model, const Requests& requests) {
  const auto fits = [&](const Request& request) {
    return can_share_a_batch(requests.front(), request);
  };
  return std::ranges::all_of(requests, fits) ? padded_inputs(requests, model.device())
                                             : Nest<Tensor>();
}

int64_t run_requests(StreamTable& table, Requests& requests, const Nest<Tensor>& staged) noexcept {
  if (!is_none(staged)) return run_or_bisect(table, requests, staged);
  int64_t batches = 0;
  Requests remaining = std::exchange(requests, {});
  while (!remaining.empty()) {
    Requests batch;
    for (auto next = remaining.begin(); next != remaining.end();) {
      const auto request = next++;
      if (batch.empty() || can_share_a_batch(batch.front(), *request))
        batch.splice(batch.end(), remaining, request);
    }
    batches += run_or_bisect(table, batch);
    requests.splice(requests.end(), batch);
  }
  return batches;
}

}  // namespace nestrnn::internal
