#include "core/internal/contraction.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "core/internal/packed.h"
#include "core/internal/thread_pool.h"
#include "core/src/cpu/region.h"

namespace nestrnn::internal {
namespace {

// The least work for one thread. Handing over less would cost more than it saves.
constexpr double kMinCyclesPerThread = 10'000;

template <class Visit>
void for_each_region(const Filter& filter, const ContractionShape& shape, const Visit& visit) {
  const auto classes = [&](int axis) {
    const WindowAxis& window = shape.windows[axis];
    const int64_t size = shape.x.sizes[2 + axis];
    if (!filter.is_transposed) return window_classes(window, size);
    return transposed_window_classes(window, size, axis == 1 && filter.has_adjacent_taps());
  };
  const Band whole{{0, filter.outputs}, {0, filter.channels}};
  const auto bands = filter.bands.empty() ? std::span(&whole, 1) : std::span(filter.bands);
  const std::vector<WindowClass> columns = classes(1);
  for (const WindowClass& down : classes(0)) {
    for (const WindowClass& across : columns) {
      for (const Band& band : bands) visit(Region(filter, shape, down, across, band));
    }
  }
}

}  // namespace

struct Contraction::Schedule {
  // Equal tiles of one region.
  struct Job {
    TileProduct product;
    TileKernel kernel;
    TileRange range;
    int64_t first_position;  // where the region starts in `positions`
    int64_t block;           // positions in a cache block, a whole number of tiles
    int64_t granule;         // outputs: a multiple of every tile of the region

    void run(const TileRange& some, const float* x, float* out) const {
      if (some.positions.size() <= block) return kernel.run(product, some, x, out);
      for (int64_t first = some.positions.begin; first < some.positions.end; first += block) {
        const Interval next{first, std::min(first + block, some.positions.end)};
        kernel.run(product, {some.groups, some.outputs, next}, x, out);
      }
    }

    // Threads never split the positions, whose vectors may overlap.
    TileRange share(int64_t part, int64_t parts) const {
      TileRange some = range;
      const int64_t groups = range.groups.end;
      const int64_t granules = ceil_div(product.outputs, granule);
      if (groups > granules) {
        some.groups = {groups * part / parts, groups * (part + 1) / parts};
      } else {
        some.outputs = {std::max(range.outputs.begin, granules * part / parts * granule),
                        std::min(range.outputs.end, granules * (part + 1) / parts * granule)};
      }
      return some;
    }
  };

  void add(const Region& region, int64_t groups) {
    const int64_t first = std::ssize(positions);
    region.append_positions(positions);
    cycles += region.cycles();
    reads_past_x = reads_past_x || region.reads_past_x();
    const Tiling tiling = region.tiling();
    uint64_t tallest = 1;
    for (const Tiling::Part& part : tiling.parts())
      tallest = std::max<uint64_t>(tallest, part.kernel->outputs);
    for (const auto& [kernel, outputs, some] : tiling.parts()) {
      const bool rereads_x = outputs.size() > kernel->outputs;
      const int64_t block =
          rereads_x ? round_up(std::max<int64_t>(region.block(), 1), kernel->positions) : some.end;
      jobs.push_back({region.product(), *kernel, TileRange{{0, groups}, outputs, some}, first,
                      block, static_cast<int64_t>(std::bit_ceil(tallest))});
    }
  }

  std::vector<Job> jobs;
  std::vector<Position> positions;
  double cycles = 0;
  bool reads_past_x = false;
};

Contraction::Contraction(const Filter& filter, const ContractionShape& shape) {
  auto schedule = std::make_shared<Schedule>();
  schedule->jobs.reserve(3);
  for_each_region(filter, shape,
                  [&](const Region& region) { schedule->add(region, filter.groups); });
  for (Schedule::Job& job : schedule->jobs)
    job.product.positions = schedule->positions.data() + job.first_position;
  schedule_ = std::move(schedule);
}

double Contraction::cycles(const Filter& filter, const ContractionShape& shape) {
  double total = 0;
  for_each_region(filter, shape, [&](const Region& region) { total += region.cycles(); });
  return total;
}

bool Contraction::reads_past_x() const { return schedule_->reads_past_x; }

void Contraction::run(const float* x, float* out, ThreadPool* pool) const {
  const Schedule& schedule = *schedule_;
  const double useful = schedule.cycles / kMinCyclesPerThread;
  if (pool == nullptr || useful < 2) {
    for (const Schedule::Job& job : schedule.jobs) job.run(job.range, x, out);
    return;
  }
  const auto parts = static_cast<int64_t>(std::min<double>(useful, pool->cores()));
  pool->run(parts, [&](int64_t part) {
    for (const Schedule::Job& job : schedule.jobs) job.run(job.share(part, parts), x, out);
  });
}

}  // namespace nestrnn::internal
