// The batching functions of `tf.data`. `elements` is any input range of nests, or a function that
// makes them: see Generator. Results are computed lazily.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "nestrnn/core/tensor.h"
#include "nestrnn/nest/generator.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

/// A lazy sequence of nests of tensors, like a `tf.data.Dataset`.
using NestGenerator = Generator<Nest<Tensor>>;

/// Options for `batch` and `rebatch`.
struct BatchOptions {
  bool drop_remainder = false;  ///< Leaves out a last batch that is short.
};

/// Stacks consecutive elements, whose shapes must agree within a batch.
NestGenerator batch(NestGenerator elements, int64_t batch_size, const BatchOptions& options = {});

/// Splits each element into its rows.
NestGenerator unbatch(NestGenerator elements);

/// Unbatches, and then batches again, cycling through `batch_sizes`.
NestGenerator rebatch(NestGenerator elements, const std::vector<int64_t>& batch_sizes,
                      const BatchOptions& options = {});

/// Options for `padded_batch`.
struct PaddedBatchOptions {
  /// The shape of each leaf of one element after padding. A size that is `kUnknown`, as all are by
  /// default, becomes the largest in the batch.
  std::optional<Nest<Shape>> padded_shapes{};

  /// A scalar for each leaf, or one for all. None means zero.
  Nest<Tensor> padding_values{};

  bool drop_remainder = false;  ///< Leaves out a last batch that is short.
};

/// One result of `padded_batch`.
struct PaddedBatch {
  /// The padded elements, stacked: each leaf is [B, ...].
  Nest<Tensor> values;

  /// For each leaf, int64 [B] on the CPU: each element's size on its first axis. None for scalars.
  Nest<Tensor> lengths;
};

/// Pads consecutive elements at the end of each axis, and then stacks them.
Generator<PaddedBatch> padded_batch(NestGenerator elements, int64_t batch_size,
                                    const PaddedBatchOptions& options = {});

}  // namespace nestrnn
