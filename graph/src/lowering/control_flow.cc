// Branches and eager regions, in which the streams of a tile may diverge.
#include <bitset>
#include <cstring>

#include "core/internal/backend.h"
#include "core/internal/check.h"
#include "core/internal/dispatch.h"
#include "graph/internal/call_limits.h"
#include "graph/src/lowering/lower.h"
#include "nestrnn/nest/small_vector.h"

namespace nestrnn::internal::graph {
namespace {

// What a region does is unknown, so it counts as a few dozen eager ops.
constexpr double kRegionCycles = 20'000;

constinit thread_local int64_t* iterations_of_stream = nullptr;

using Lanes = std::bitset<kMaxTileLanes>;

// A row-major tile that is copied into or out of a branch.
struct BranchPort {
  Address outside;
  DType dtype;
  int64_t size;

  int64_t bytes(int64_t lanes) const { return size * size_of(dtype) * lanes; }

  void copy_lane(const std::byte* from, int64_t from_lane, std::byte* to, int64_t to_lane,
                 int64_t lanes) const {
    visit_bits(dtype, [&]<class Bits>(Bits) {
      for (int64_t i = 0; i < size * lanes; i += lanes)
        reinterpret_cast<Bits*>(to)[i + to_lane] =
            reinterpret_cast<const Bits*>(from)[i + from_lane];
    });
  }
};

// Runs each side that any stream takes, on the whole tile. Lanes that don't take the side get the
// inputs of one that does, so the side only sees values that some stream would really give it.
struct BranchKernel {
  int64_t lanes;
  Address condition;
  Address arena;
  std::vector<BranchPort> inputs;
  std::vector<BranchPort> outputs;
  std::array<std::shared_ptr<const Schedule>, 2> sides;
  std::array<std::exception_ptr, 2> errors;

  void operator()(const Context& context) const {
    std::array<Lanes, 2> active;
    for (int64_t lane = 0; lane < lanes; ++lane)
      active[context.at<bool>(condition)[lane] ? 1 : 0].set(lane);
    for (const size_t side : {0, 1}) {
      if (active[side].none()) continue;
      if (errors[side]) std::rethrow_exception(errors[side]);
      run_side(context, *sides[side], active[side]);
    }
  }

  void run_side(const Context& context, const Schedule& side, Lanes active) const {
    Context inside = context;
    inside.arena = context.at<std::byte>(arena);
    inside.offsets = side.offsets.data();
    int64_t donor_lane = 0;
    while (!active[donor_lane]) ++donor_lane;
    for (size_t i = 0; const BranchPort& input : inputs) {
      auto* to = inside.at<std::byte>(side.inputs[i++]);
      std::memcpy(to, context.at<std::byte>(input.outside), input.bytes(lanes));
      for (int64_t lane = 0; lane < lanes; ++lane) {
        if (!active[lane]) input.copy_lane(to, donor_lane, to, lane, lanes);
      }
    }
    std::array<int64_t, kMaxTileLanes> iterations{};
    for (int64_t lane = 0; lane < lanes; ++lane)
      iterations[lane] = context.iterations[active[lane] ? lane : donor_lane];
    inside.iterations = iterations.data();
    side.run(inside);
    for (int64_t lane = 0; lane < lanes; ++lane) {
      if (active[lane]) context.iterations[lane] = iterations[lane];
    }
    const bool all_active = std::cmp_equal(active.count(), lanes);
    for (size_t i = 0; const BranchPort& output : outputs) {
      const auto* from = inside.at<std::byte>(side.outputs[i++]);
      auto* to = context.at<std::byte>(output.outside);
      if (all_active) std::memcpy(to, from, output.bytes(lanes));
      for (int64_t lane = 0; lane < lanes && !all_active; ++lane) {
        if (active[lane]) output.copy_lane(from, lane, to, lane, lanes);
      }
    }
  }
};

// Emits a kernel that calls `function` one stream at a time. It returns a range of tensors.
template <class Function>
Views emit_per_stream(const Site& site, std::string_view name, std::string reason, double cycles,
                      const Function& function) {
  Builder& builder = site.builder;
  Views results;
  std::vector<std::optional<TensorRef>> inputs;
  std::vector<TensorRef> outputs;
  inputs.reserve(site.inputs.size());
  for (size_t i = 0; i < site.inputs.size(); ++i)
    inputs.push_back(site.has(i) ? std::optional(builder.stream_tensor(site[i])) : std::nullopt);
  for (const TensorSpec& spec : site.results) {
    results.push_back(builder.allocate(spec.dtype(), spec.shape()));
    outputs.push_back(builder.stream_tensor(results.back()));
    cycles += static_cast<double>(results.back().size()) * (builder.lanes() > 1 ? 2 : 0.25);
  }
  const auto run = [inputs, outputs, function, lanes = builder.lanes()](const Context& context) {
    for (int64_t stream = 0; stream < context.streams; ++stream) {
      detail::SmallVector<Tensor> in;
      for (const std::optional<TensorRef>& x : inputs)
        in.emplace_back(x ? (*x)(context, stream) : Tensor());
      iterations_of_stream = context.iterations + stream;
      const int64_t end = stream + 1 == context.streams ? lanes : stream + 1;
      for (size_t i = 0; const Tensor& result : function(in)) {
        const TensorRef& to = outputs[i++];
        require(TensorSpec(to.shape, to.dtype).accepts(result),
                "expected {} for every stream, got {}", TensorSpec(to.shape, to.dtype), result);
        for (int64_t lane = stream; lane < end && result.size() > 0; ++lane)
          cpu_backend().copy(result, to(context, lane));
      }
    }
  };
  Kernel& kernel = builder.emit(results.empty() ? std::string(name) : kernel_name(name, results[0]),
                                (400 + cycles) * static_cast<double>(builder.lanes()), run);
  if (builder.lanes() > 1) kernel.serial_reason = std::move(reason);
  return results;
}

}  // namespace

int64_t& region_iterations() { return *iterations_of_stream; }

View lower_per_stream(const Site& site, std::string_view name, std::string reason, double cycles,
                      std::function<Tensor(Inputs)> op) {
  return emit_per_stream(site, name, std::move(reason), cycles,
                         [op = std::move(op)](Inputs in) { return std::array{op(in)}; })[0];
}

Views lower(const Region& region, const Site& site) {
  return emit_per_stream(site, "eager region", region.reason, kRegionCycles, region.function);
}

Views lower(const Branch& branch, const Site& site) {
  Builder& builder = site.builder;
  BranchKernel kernel{builder.lanes(), {}, {}, {}, {}, {}, {}};
  std::vector<std::shared_ptr<const Schedule>> schedules;
  int64_t bytes = 0;
  double cycles = 0;
  for (const size_t i : {0, 1}) {
    kernel.errors[i] = branch.sides[i].error;
    if (branch.sides[i].program == nullptr) continue;
    kernel.sides[i] = std::make_shared<Schedule>(
        lower_program(*branch.sides[i].program, builder.lanes(), builder.constants()));
    schedules.push_back(kernel.sides[i]);
    bytes = std::max(bytes, kernel.sides[i]->arena_bytes);
    cycles = std::max(cycles, kernel.sides[i]->cycles);
  }

  Views inputs;
  for (const View& input : site.inputs) inputs.push_back(row_major(builder, input));
  const auto branch_port = [&](const View& x) {
    return BranchPort{builder.address(x), x.dtype, x.size()};
  };
  kernel.condition = builder.address(inputs[0]);
  kernel.arena = builder.address(builder.allocate_scratch(bytes));
  for (const View& input : std::span(inputs).subspan(1))
    kernel.inputs.push_back(branch_port(input));
  Views results;
  for (const TensorSpec& spec : site.results) {
    results.push_back(builder.allocate(spec.dtype(), spec.shape()));
    kernel.outputs.push_back(branch_port(results.back()));
  }
  builder.emit("masked branch", cycles, std::move(kernel)).branches = std::move(schedules);
  return results;
}

}  // namespace nestrnn::internal::graph
