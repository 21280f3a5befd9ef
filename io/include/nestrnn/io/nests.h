// Nests of tensors in safetensors files, with their containers' kinds, names and keys, their empty
// containers and their Nones. For composites, see `expand_composites`.
#pragma once

#include <filesystem>

#include "nestrnn/core/tensor.h"
#include "nestrnn/io/limits.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

/// Saves a nest as a safetensors file. A failure leaves any existing file intact. Keys and names
/// must be UTF-8.
void save_nest(const std::filesystem::path& path, const Nest<Tensor>& nest);

/// Saves a structure without tensors. It loads as a nest of Nones.
void save_nest(const std::filesystem::path& path, const Structure& structure);

/// Options for `load_nest`.
struct LoadNestOptions {
  Device device{};  ///< Where to put the tensors.
  Limits limits{};  ///< Bounds on the size and number of the tensors.
};

/// Loads a file that `save_nest` wrote. Throws bad_file for a file of plain arrays.
Nest<Tensor> load_nest(const std::filesystem::path& path, const LoadNestOptions& options = {});

}  // namespace nestrnn
