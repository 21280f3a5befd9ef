#include "serve/src/state_rows.h"

#include <algorithm>
#include <array>

#include "core/internal/backend.h"
#include "core/internal/nan.h"
#include "core/internal/tensor_access.h"
#include "core/internal/trace.h"
#include "nest/internal/checks.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/nest/algorithms.h"
#include "rnn/internal/run.h"

namespace nestrnn::internal {
namespace {

Nest<Tensor> initial_row(const Model& model, const Nest<Tensor>& given) {
  const Nest<TensorSpec>& specs = model.cell().spec().state;
  Nest<Tensor> own = complete_state(model.cell(), {}, 1, model.device());
  if (is_none(given)) return own;
  check_structure("initial_state", specs.structure(), given.structure());
  const auto choose = [&](const Tensor& leaf, const Tensor& otherwise) {
    return leaf.defined() ? value_of(leaf).to(model.device()) : otherwise;
  };
  Nest<Tensor> state = map_structure(choose, given, own);
  check_fits("initial_state", specs, 1, state);
  check_no_nan("initial_state", state);
  return state;
}

}  // namespace

StateRows::StateRows(const Model& model, int64_t capacity, const Nest<Tensor>& initial_state)
    : device_(model.device()) {
  const Nest<Tensor> initial = initial_row(model, initial_state);
  const bool has_copies = !device_.is_cpu() && is_compiled(model.cell());
  const auto reserve = [&](const Tensor& row) {
    Shape shape = row.shape();
    shape[0] = (capacity - kInitial) * (has_copies ? 2 : 1);
    return Tensor::empty(shape, row.dtype(), device_);
  };
  rows_ = with_context("the state of all streams (capacity)",
                       [&] { return map_structure(reserve, initial); });
  if (device_.is_cpu() && is_compiled(model.cell()))
    heads_ = Tensor::empty({capacity - kInitial, std::ssize(rows_.leaves())}, DType::int64);
  if (has_copies) current_copy_.resize(capacity - kInitial);
  write(std::array{kInitial}, initial);
}

std::span<int64_t> StateRows::heads_of(int64_t row) const {
  if (!heads_.defined()) return {};
  return {raw<int64_t>(heads_) + (row - kInitial) * heads_.shape(1), rows_.leaves().size()};
}

void StateRows::unrotate_rings(int64_t row) const {
  for (size_t i = 0; int64_t& head : heads_of(row)) {
    const Tensor& leaf = rows_.leaves()[i++];
    const int64_t bytes = byte_size(leaf) / leaf.shape(0);
    std::byte* first = raw(leaf) + (row - kInitial) * bytes;
    std::rotate(first, first + std::exchange(head, 0) * size_of(leaf.dtype()), first + bytes);
  }
}

int64_t StateRows::index_of(int64_t row) const {
  const int64_t index = row - kInitial;
  return current_copy_.empty() ? index : 2 * index + static_cast<int64_t>(current_copy_[index]);
}

graph::StateRows StateRows::in_place(std::span<const int64_t> rows,
                                     std::span<const int64_t> next_rows,
                                     std::vector<int64_t>& indices) const {
  indices.clear();
  for (const int64_t row : rows) indices.push_back(index_of(row));
  for (size_t i = 0; i < next_rows.size() && !current_copy_.empty(); ++i)
    indices.push_back(index_of(next_rows[i]) ^ 1);
  const std::span<const int64_t> all(indices);
  return {rows_.leaves(), all.first(rows.size()), raw_or_null<int64_t>(heads_),
          all.subspan(rows.size())};
}

Nest<Tensor> StateRows::read_spare_copies(std::span<const int64_t> rows) const {
  const Tensor indices = Tensor::empty({std::ssize(rows)}, DType::int64);
  std::ranges::transform(rows, raw<int64_t>(indices),
                         [&](int64_t row) { return index_of(row) ^ 1; });
  const Tensor on_device = indices.to(device_);
  return map_structure([&](const Tensor& all) { return gather(all, on_device); }, rows_);
}

void StateRows::swap_copies(std::span<const int64_t> rows) noexcept {
  for (const int64_t row : rows) current_copy_[row - kInitial].flip();
}

Tensor StateRows::indices_of(std::span<const int64_t> rows) const {
  const Tensor indices = Tensor::empty({std::ssize(rows)}, DType::int64);
  std::ranges::transform(rows, raw<int64_t>(indices), [&](int64_t row) { return index_of(row); });
  return indices.to(device_);
}

void StateRows::read(std::span<const int64_t> rows, Nest<Tensor>& state) const {
  if (state.structure() != rows_.structure()) state = none_like(rows_.structure());
  for (size_t i = 0; Tensor & leaf : state.leaves()) {
    const Tensor& all = rows_.leaves()[i++];
    if (leaf.defined() && leaf.shape(0) == std::ssize(rows) && is_writable(leaf)) continue;
    Shape shape = all.shape();
    shape[0] = std::ssize(rows);
    leaf = Tensor::empty(shape, all.dtype(), device_);
  }
  for (const int64_t row : rows) unrotate_rings(row);
  backend_of(device_).gather(indices_of(rows), 0, {rows_.leaves(), state.leaves()});
}

void StateRows::write(std::span<const int64_t> rows, const Nest<Tensor>& state) {
  const Nest<Tensor> ready = map_structure(&Tensor::contiguous, state);
  backend_of(device_).scatter_rows(indices_of(rows), {ready.leaves(), rows_.leaves()});
  for (const int64_t row : rows) std::ranges::fill(heads_of(row), 0);
}

void find_rows_with_nan(const Nest<Tensor>& state, std::vector<bool>& flags) {
  const int64_t rows = std::ssize(flags);
  flags.assign(rows, false);
  Tensor on_device;
  for (const Tensor& leaf : state.leaves()) {
    if (!is_floating(leaf.dtype()) || leaf.size() == 0) continue;
    if (leaf.device().is_cpu()) {
      const Tensor dense = leaf.contiguous();
      for (int64_t row = 0; row < rows; ++row) {
        if (has_nan(raw(dense) + row * (byte_size(dense) / rows), dense.size() / rows,
                    dense.dtype()))
          flags[row] = true;
      }
    } else {
      const Tensor values = cast(reshape(leaf, {rows, -1}), DType::float32);
      const Tensor found = reduce_any(not_equal(values, values), 1);
      on_device = on_device.defined() ? logical_or(on_device, found) : found;
    }
  }
  if (!on_device.defined()) return;
  const Tensor found = on_device.to(Device::cpu());
  flags.assign(found.data<bool>().begin(), found.data<bool>().end());
}

}  // namespace nestrnn::internal
