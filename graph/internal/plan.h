#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/internal/cost.h"
#include "graph/internal/ports.h"
#include "graph/internal/recording.h"

namespace nestrnn::internal::graph {

class DevicePlan;
struct Schedule;

struct PlanOptions {
  /// The number of trailing inputs that are state. As many trailing outputs are their next values.
  size_t state = 0;
  /// Whether the plan will run for more than one stream at a time.
  bool has_streams = false;
  Device device{};
  CostLimits limits{};
};

/// A function compiled for one stream's input shapes, to run for any number of streams. On the CPU
/// it gives the bits that the function gives eagerly. It is immutable, so threads may share it.
class Plan {
 public:
  /// Throws as `record` and `check_cost` do.
  Plan(const Function& function, std::span<const TensorSpec> inputs, const PlanOptions& options);

  const Ports& ports() const { return ports_; }
  /// An estimate of the plan's memory, in bytes.
  int64_t footprint() const { return footprint_; }

  Device device() const { return device_; }
  /// Runs the plan on a GPU. Null on the CPU, where an Executor runs it.
  const DevicePlan* on_device() const { return on_device_.get(); }

  /// The schedule for the next tile, when `streams` streams are left.
  const Schedule& schedule_for(int64_t streams) const;

  /// A readable description, of several lines.
  std::string describe() const;

 private:
  void choose_tiles();

  Ports ports_;
  Device device_;
  std::shared_ptr<const DevicePlan> on_device_;
  std::vector<std::shared_ptr<const Schedule>> schedules_;  // the narrowest first
  // By stream count. The last entry also serves larger counts.
  std::vector<const Schedule*> first_tile_;
  int64_t footprint_ = 0;
};

/// A cell's plans. Each stream takes as many steps as it can in blocks, and the rest one by one.
struct StepPlans {
  static constexpr std::array<int64_t, 2> kBlockSteps{16, 4};

  std::shared_ptr<const Plan> step{};
  /// Plans unrolled for kBlockSteps[i] steps; each may be null. One takes each step's inputs and
  /// then the state, and returns each step's outputs and then the whole state.
  std::array<std::shared_ptr<const Plan>, kBlockSteps.size()> blocks{};
};

}  // namespace nestrnn::internal::graph
