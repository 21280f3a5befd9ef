#pragma once

#include <cstdint>
#include <span>

#include "job.h"
#include "nestrnn/serve/model.h"

namespace nestrnn::cli {

/// Some rows of a file of inputs and targets, time-major.
struct TrainingRows {
  Tensor input;
  Tensor target;   ///< Floats like the output, or a class for each step.
  Tensor lengths;  ///< int64, on the CPU.

  /// Reads the input file, and checks it against the model.
  static TrainingRows read(const JobArguments& arguments, const Model& model);

  int64_t rows() const { return lengths.size(); }
  int64_t counted_steps() const;
  bool has_classes() const { return is_integer(target.dtype()); }

  /// The chosen rows, trimmed to the longest of them.
  TrainingRows gather_rows(std::span<const int64_t> chosen, Device device) const;

  /// Cross-entropy for classes, and otherwise the mean squared error.
  Tensor loss(const Tensor& outputs) const;
};

}  // namespace nestrnn::cli
