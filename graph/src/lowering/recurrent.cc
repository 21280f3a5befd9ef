// A fused layer runs by columns, vectorised over its batch and the streams, or by rows, vectorised
// over its units. Small layers fill the vectors better by columns.
#include <algorithm>
#include <limits>

#include "core/internal/check.h"
#include "core/internal/dispatch.h"
#include "core/internal/row_ops.h"
#include "graph/src/lowering/lower.h"

namespace nestrnn::internal::graph {
namespace {

enum Input : uint8_t { sequence, lengths, initial_h, initial_c };

// In cycles: waking a thread takes tens of microseconds.
constexpr double kMinCyclesToShare = 400'000;

// Null for a state that is left out.
using OptionalAddress = std::optional<Address>;

float* pointer(const Context& context, const OptionalAddress& address) {
  return address ? context.at(*address) : nullptr;
}

struct States {
  OptionalAddress initial_h, initial_c, final_h, final_c;
};

States addresses_of(Builder& builder, const std::array<std::optional<View>, 2>& initial,
                    const Views& results) {
  const auto address = [&](const std::optional<View>& view) {
    return view ? OptionalAddress(builder.address(*view)) : std::nullopt;
  };
  return {address(initial[0]), address(initial[1]), address(results[1]),
          results.size() > 2 ? address(results[2]) : std::nullopt};
}

template <class Prepare>
std::array<std::optional<View>, 2> initial_states(const Site& site, const Prepare& prepare) {
  std::array<std::optional<View>, 2> states;
  for (size_t part = 0; part < 2; ++part) {
    if (site.has(initial_h + part)) states[part] = prepare(site[initial_h + part]);
  }
  return states;
}

Views by_columns(const Recurrent& layer, const Site& site, double cycles) {
  Builder& builder = site.builder;
  const int64_t lanes = builder.lanes();
  View x = site[sequence];
  if (x.is_constant() || (x.shape[1] > 1 && x.strides[1] != 1)) x = copy(builder, x, {0, 2, 1});
  const auto initial = initial_states(
      site, [&](const View& state) { return row_major(builder, state.transposed({1, 0})); });
  Views results;
  for (const TensorSpec& spec : site.results)
    results.push_back(builder.allocate(DType::float32, spec.shape(),
                                       results.empty() ? Axes{0, 2, 1} : Axes{1, 0}));
  const View scratch = builder.allocate_scratch(4 * layer.kernel->column_scratch_size());
  const ColumnCall shape{.steps = x.shape[0],
                         .columns = x.shape[1] * lanes,
                         .reverse = layer.reverse,
                         .x_step_stride = x.strides[0] * lanes,
                         .x_input_stride = x.strides[2] * lanes};
  builder.emit(kernel_name("recurrent by columns", results[0]), cycles,
               [kernel = layer.kernel, shape, from = builder.address(x),
                to = builder.address(results[0]), states = addresses_of(builder, initial, results),
                work = builder.address(scratch)](const Context& context) {
                 ColumnCall call = shape;
                 call.x = context.at(from);
                 call.y = context.at(to);
                 call.initial_h = pointer(context, states.initial_h);
                 call.initial_c = pointer(context, states.initial_c);
                 call.final_h = pointer(context, states.final_h);
                 call.final_c = pointer(context, states.final_c);
                 call.scratch = context.at(work);
                 kernel->run_columns(call);
               });
  return results;
}

// Checks the lengths of all the streams' rows, and puts the longest first.
void sort_rows(const std::byte* lengths, DType dtype, int64_t steps, int64_t batch,
               std::span<RowLength> rows) {
  visit_integer(dtype, [&]<class T>(T) {
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      rows[row] = {row, reinterpret_cast<const T*>(lengths)[row]};
      check_length(rows[row].length, row % batch, steps);
    }
  });
  std::ranges::sort(rows, {}, [](RowLength row) { return std::pair(-row.length, row.row); });
}

// Splits the work between threads: by units if the batch is small, and else half the rows each.
void run_in_parallel(const PackedRecurrent& kernel, RecurrentCall call, int64_t scratch_size,
                     ThreadPool& pool) {
  if (call.batch < 4 || (kernel.can_split_units() && call.batch < 24)) {
    call.pool = kernel.can_split_units() ? &pool : nullptr;
    return kernel.run(call);
  }
  pool.run(2, [&](int64_t part) {
    RecurrentCall own = call;
    own.part = part;
    own.parts = 2;
    own.scratch += part * scratch_size;
    kernel.run(own);
  });
}

Views by_rows(const Recurrent& layer, const Site& site, double cycles) {
  Builder& builder = site.builder;
  const int64_t steps = site[sequence].shape[0];
  const int64_t batch = site[sequence].shape[1];
  const int64_t rows = batch * builder.lanes();

  // With several streams, sequences are [lanes, B, T, ...], so that all rows have one stride.
  const Axes order = builder.lanes() > 1 ? Axes{1, 0, 2} : Axes{0, 1, 2};
  View x = site[sequence];
  if (builder.lanes() > 1 || x.is_constant() || (x.shape[2] > 1 && x.strides[2] != 1))
    x = to_rows(builder, x.transposed(order)).transposed(order);
  const auto strides_of = [&](const View& view) {
    const bool is_tile = builder.lanes() > 1;
    return is_tile ? std::pair(view.shape[2], steps * view.shape[2])
                   : std::pair(view.strides[0], view.strides[1]);
  };
  const auto initial =
      initial_states(site, [&](const View& state) { return to_rows(builder, state); });
  const std::optional<View> given =
      site.has(lengths) ? std::optional(to_rows(builder, site[lengths])) : std::nullopt;
  Views results;
  for (const TensorSpec& spec : site.results)
    results.push_back(
        builder.allocate(DType::float32, spec.shape(), results.empty() ? order : Axes{0, 1}));

  const bool may_parallelize = cycles >= kMinCyclesToShare;
  const int64_t scratch_size = round_up(layer.kernel->scratch_size(steps, rows), 16);
  const View scratch = builder.allocate_scratch(4 * scratch_size * (may_parallelize ? 2 : 1));
  const View sorted = builder.allocate_scratch(given ? rows * int64_t{sizeof(RowLength)} : 0);
  RecurrentCall shape{.steps = steps, .batch = rows, .reverse = layer.reverse};
  std::tie(shape.x.step_stride, shape.x.row_stride) = strides_of(x);
  std::tie(shape.y.step_stride, shape.y.row_stride) = strides_of(results[0]);
  builder.emit(
      kernel_name("recurrent by rows", results[0]), cycles,
      [=, kernel = layer.kernel, from = builder.address(x), to = builder.address(results[0]),
       states = addresses_of(builder, initial, results), work = builder.address(scratch),
       counts = given ? OptionalAddress(builder.address(*given)) : std::nullopt,
       dtype = site[lengths].dtype, list = builder.address(sorted)](const Context& context) {
        RecurrentCall call = shape;
        if (counts) {
          const std::span all(context.at<RowLength>(list), rows);
          sort_rows(context.at<std::byte>(*counts), dtype, steps, batch, all);
          call.rows = all;
        }
        call.x.data = context.at(from);
        call.y.data = context.at(to);
        call.initial_h = pointer(context, states.initial_h);
        call.initial_c = pointer(context, states.initial_c);
        call.final_h = pointer(context, states.final_h);
        call.final_c = pointer(context, states.final_c);
        call.scratch = context.at(work);
        call.run_index = context.run_index;
        if (!may_parallelize || context.pool == nullptr) return kernel->run(call);
        run_in_parallel(*kernel, call, scratch_size, *context.pool);
      });

  results[0] = results[0].transposed(order);
  for (View& result : results) result = from_rows(builder, result, result.shape);
  results[0] = results[0].transposed(order);
  return results;
}

}  // namespace

Views lower(const Recurrent& layer, const Site& site) {
  const Shape& x = site[sequence].shape;
  const int64_t lanes = site.builder.lanes();
  const auto steps = static_cast<double>(x[0]);
  const int64_t batch = x[1] * lanes;
  const double as_rows = steps * layer.kernel->step_cycles(batch);
  const double as_columns = steps * layer.kernel->column_step_cycles(batch).value_or(
                                        std::numeric_limits<double>::infinity());
  // Inputs and results must be transposed to run one stream by columns, or a tile by rows.
  const auto moved = static_cast<double>(
      batch * (x[0] * (x[2] + layer.outputs) + 2 * (layer.outputs + layer.cells)));
  if (!site.has(lengths) && batch > 1 && as_columns + (lanes == 1 ? moved : -moved / 3) < as_rows)
    return by_columns(layer, site, as_columns);
  return by_rows(layer, site, as_rows);
}

}  // namespace nestrnn::internal::graph
