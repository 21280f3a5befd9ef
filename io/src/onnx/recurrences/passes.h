#pragma once

#include <span>

#include "io/src/onnx/recurrences/rewriter.h"

namespace nestrnn::internal::onnx::recurrences {

/// If it fuses the Loop or Scan, `facts` learns the shapes of its results.
void fuse_loop(const NodeProto& node, Facts& facts, Rewriter& rewriter, bool fuses_masks);

/// `nodes` are in the order in which they run.
void fuse_unrolled(std::span<const NodeProto* const> nodes, const Facts& facts, Rewriter& rewriter);

}  // namespace nestrnn::internal::onnx::recurrences
