// Where a run writes: the rules behind `Session::run_into`.
#pragma once

#include <cstdint>

#include "nestrnn/rnn/loops.h"

namespace nestrnn::internal {

/// Throws if `result` has borrowed memory that the run can't write: it is const or not contiguous,
/// or overlaps anything but the same leaf of the initial state.
void check_destinations(const RnnResult& result, const CellSpec& spec, const Nest<Tensor>& inputs,
                        const Nest<Tensor>& initial_state);

/// Gives `nest` this structure. Its tensors are kept if it already has the structure.
void reshape_destination(Nest<Tensor>& nest, const Structure& structure);

/// Whether a result of this shape, dtype and device can be written into leaf i. Throws if the leaf
/// is borrowed and doesn't match.
bool can_write(std::string_view root, const Nest<Tensor>& nest, size_t i,
               std::span<const int64_t> shape, DType dtype, Device device);

/// Copies finished results into the borrowed leaves of `result`, and replaces the other leaves.
void deliver(RnnResult values, RnnResult& result);

}  // namespace nestrnn::internal
