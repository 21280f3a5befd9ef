// Named arrays in NumPy's npy and npz files, and in safetensors.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "nestrnn/core/tensor.h"
#include "nestrnn/io/limits.h"

namespace nestrnn {

/// Tensors by name.
using Arrays = std::map<std::string, Tensor>;

/// The format of a file of arrays.
enum class FileFormat {
  npy,          ///< NumPy's file of one array.
  npz,          ///< NumPy's zip archive of npy files.
  safetensors,  ///< A JSON header, followed by the elements.
};

/// The contents of an npy, npz or safetensors file.
struct ArrayFile {
  FileFormat format = FileFormat::npz;  ///< The format that was read, or is to be written.
  Arrays arrays{};                      ///< The one array of an npy file is named "arr_0".
  std::map<std::string, std::string> metadata{};  ///< Only safetensors files have metadata.
};

/// Options for `read_arrays` and `from_safetensors`.
struct ReadOptions {
  /// Reads only the arrays whose names start with this prefix. It is an error if none does.
  std::string prefix{};

  Limits limits{};  ///< Bounds on the size and number of the arrays.
};

/// Reads a file of arrays, and detects its format from the content. Integers are widened to int32
/// or int64, except in files from `save_nest` and in exported streams. `convert_to_signature`
/// narrows them again.
ArrayFile read_arrays(const std::filesystem::path& path, const ReadOptions& options = {});

/// Writes a temporary file and then renames it, so that a failure leaves any existing file intact.
/// The path must not end in the extension of another format.
void write_arrays(const std::filesystem::path& path, const ArrayFile& file);

/// Like `read_arrays`, for the bytes of a safetensors file.
ArrayFile from_safetensors(std::string_view bytes, const ReadOptions& options = {});
/// Returns the bytes of a safetensors file. It ignores `file.format`.
std::string to_safetensors(const ArrayFile& file);

}  // namespace nestrnn
