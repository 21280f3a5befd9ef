#pragma once

#include <span>

#include "io/src/onnx/recurrences/rewriter.h"

namespace nestrnn::internal::onnx::recurrences {

/// Fuses a Loop or Scan if its body is one step of a cell, and then records its output shapes in
/// `facts`.
void fuse_loop(const NodeProto& node, Facts& facts, Rewriter& rewriter, bool fuses_masks);

/// Fuses chains of unrolled steps. `nodes` are in topological order.
void fuse_unrolled(std::span<const NodeProto* const> nodes, const Facts& facts, Rewriter& rewriter);

}  // namespace nestrnn::internal::onnx::recurrences
