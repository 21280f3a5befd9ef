#include "graph/internal/executor.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "core/internal/budgets.h"
#include "core/internal/flush_denormals.h"
#include "core/internal/lanes.h"
#include "graph/internal/profile.h"
#include "graph/src/schedule.h"
#include "nestrnn/nest/small_vector.h"

namespace nestrnn::internal::graph {
namespace {

// In cycles. Waking a thread takes tens of microseconds; synchronising with one that is already
// awake takes under one.
constexpr double kMinCyclesToWake = 200'000;
constexpr double kMinCyclesToShare = 40'000;

// The tensors of one tile's streams.
struct TileIo {
  const Ports& ports;
  const Schedule& schedule;
  Context context;
  std::span<const Ring> inputs;
  std::span<std::byte* const> outputs;
  std::byte* scratch;  // to join each lane's range, where it wraps around its ring

  void load(size_t input) const {
    const Port& port = ports.inputs[input];
    const int64_t lanes = schedule.lanes;
    const int64_t bytes = port.element_bytes();
    auto* tile = context.at<std::byte>(schedule.inputs[input]);
    std::array<const std::byte*, kMaxTileLanes> rows;
    for (const auto [begin, count] : port.ranges) {
      for (int64_t lane = 0; lane < context.streams; ++lane) {
        const Ring& ring = inputs[lane * ports.inputs.size() + input];
        const int64_t first = ring.head + begin - (ring.head + begin < port.size ? 0 : port.size);
        rows[lane] = ring.data + first * bytes;
        if (first + count <= port.size) continue;
        std::byte* joined = scratch + lane * count * bytes;
        const int64_t before_end = (port.size - first) * bytes;
        std::memcpy(joined, rows[lane], before_end);
        std::memcpy(joined + before_end, ring.data, count * bytes - before_end);
        rows[lane] = joined;
      }
      std::fill(rows.begin() + context.streams, rows.begin() + lanes, rows[context.streams - 1]);
      interleave(std::span(rows).first(lanes), count, bytes, tile);
      tile += count * bytes * lanes;
    }
  }

  void store(size_t output) const {
    const Port& port = ports.outputs[output];
    if (port.used == 0) return;
    std::array<std::byte*, kMaxTileLanes> rows;
    for (int64_t lane = 0; lane < context.streams; ++lane)
      rows[lane] = outputs[lane * ports.outputs.size() + output];
    deinterleave(context.at<std::byte>(schedule.outputs[output]), schedule.lanes, port.used,
                 port.element_bytes(), std::span(rows).first(context.streams));
  }

  void run() const {
    Profile* const profile = Profile::current();
    {
      const Profile::Timer timer(profile, &ports.inputs, "load inputs and state", {},
                                 schedule.lanes);
      for (size_t i = 0; i < ports.inputs.size(); ++i) load(i);
    }
    schedule.run(context);
    const Profile::Timer timer(profile, &ports.outputs, "store outputs and state", {},
                               schedule.lanes);
    for (size_t i = 0; i < ports.outputs.size(); ++i) store(i);
  }
};

// Pool threads spin, waiting for work, until `rest` is called. This calls it at the end of a scope.
class RestGuard {
 public:
  explicit RestGuard(ThreadPool* pool) : pool_(pool) {}
  ~RestGuard() {
    if (pool_ != nullptr) pool_->rest();
  }
  RestGuard(const RestGuard&) = delete;
  RestGuard& operator=(const RestGuard&) = delete;

 private:
  ThreadPool* pool_;
};

}  // namespace

std::byte* Buffer::reserve(int64_t bytes) {
  if (!memory_.defined() || memory_.size() < bytes) {
    memory_ = {};
    memory_ = Tensor::empty({bytes}, DType::boolean);
  }
  return raw(memory_);
}

// Returns the estimated cycles. Each thread's share of the streams is tiled separately, so that no
// wide tile leaves a thread idle.
double Executor::split_into_tiles(const Plan& plan, int64_t streams, int64_t threads) {
  tiles_.clear();
  double cycles = 0;
  const int64_t share = streams >= threads * kMaxTileLanes ? streams : ceil_div(streams, threads);
  for (int64_t first = 0; first < streams; first += tiles_.back().streams) {
    const int64_t left = std::min(share - first % share, streams - first);
    const Schedule& schedule = plan.schedule_for(left);
    tiles_.push_back({&schedule, first, std::min(schedule.lanes, left)});
    cycles += schedule.cycles;
  }
  return cycles;
}

void Executor::reserve(const Plan& plan, int64_t threads) {
  int64_t arena_bytes = 0;
  int64_t lanes = 1;
  for (const Tile& tile : tiles_) {
    arena_bytes = std::max(arena_bytes, tile.schedule->arena_bytes);
    lanes = std::max(lanes, tile.schedule->lanes);
  }
  int64_t scratch_bytes = 0;
  for (const Port& port : plan.ports().inputs)
    scratch_bytes = std::max(scratch_bytes, port.used * port.element_bytes() * lanes);
  if (std::ssize(workers_) < threads) workers_.resize(threads);
  for (Worker& worker : std::span(workers_).first(threads)) {
    worker.arena = worker.buffer.reserve(arena_bytes + scratch_bytes);
    worker.scratch = worker.arena + arena_bytes;
  }
}

void Executor::run(const Plan& plan, int64_t streams, std::span<const Ring> inputs,
                   std::span<std::byte* const> outputs, ThreadPool* pool) {
  const FlushDenormals flush;
  const double cycles = split_into_tiles(plan, streams, 1);
  if (cycles < kMinCyclesToShare || Profile::current() != nullptr ||
      (pool != nullptr && pool->cores() == 1))
    pool = nullptr;
  const RestGuard rest_guard(pool);
  if (pool != nullptr && !pool->begin_call() && cycles < kMinCyclesToWake) pool = nullptr;
  if (pool != nullptr) split_into_tiles(plan, streams, pool->cores());
  const int64_t threads = pool != nullptr ? std::min(pool->cores(), std::ssize(tiles_)) : 1;
  reserve(plan, threads);

  const Ports& ports = plan.ports();
  const auto run_tile = [&](size_t index, const Worker& worker) {
    const auto& [schedule, first, count] = tiles_[index];
    std::array<int64_t, kMaxTileLanes> iterations{};
    const Context context{worker.arena,
                          schedule->offsets.data(),
                          count,
                          threads == 1 ? pool : nullptr,
                          tiles_run_ + static_cast<int64_t>(index),
                          iterations.data()};
    TileIo{ports,
           *schedule,
           context,
           inputs.subspan(first * ports.inputs.size()),
           outputs.subspan(first * ports.outputs.size()),
           worker.scratch}
        .run();
  };
  tiles_run_ += std::ssize(tiles_);
  if (pool == nullptr || threads == 1) {
    for (size_t i = 0; i < tiles_.size(); ++i) run_tile(i, workers_[0]);
    return;
  }

  std::atomic<size_t> next{0};
  const auto time_left = Deadline::time_left();
  pool->run(threads, [&](int64_t thread) {
    Worker& worker = workers_[thread];
    worker.error = nullptr;
    try {
      const Deadline deadline(time_left);
      for (size_t i = next++; i < tiles_.size(); i = next++) run_tile(i, worker);
    } catch (...) {
      worker.error = std::current_exception();
      next = tiles_.size();
    }
  });
  for (const Worker& worker : std::span(workers_).first(threads)) {
    if (worker.error) std::rethrow_exception(worker.error);
  }
}

void Executor::call(const Plan& plan, Inputs inputs, std::span<Tensor> outputs, ThreadPool* pool) {
  detail::SmallVector<Tensor> dense;
  detail::SmallVector<Ring> from;
  for (const Tensor& input : inputs) {
    dense.emplace_back(input.defined() ? input.contiguous() : input);
    from.emplace_back(Ring{raw_or_null(dense[dense.size() - 1])});
  }
  detail::SmallVector<std::byte*> to;
  for (size_t i = 0; const Port& port : plan.ports().outputs) {
    outputs[i] = Tensor::empty(port.spec.shape(), port.spec.dtype());
    to.emplace_back(raw(outputs[i++]));
  }
  run(plan, 1, from, to, pool);
}

}  // namespace nestrnn::internal::graph
