// Named arrays in NumPy's npy and npz files, and in safetensors.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "nestrnn/core/tensor.h"
#include "nestrnn/io/limits.h"

namespace nestrnn {

using Arrays = std::map<std::string, Tensor>;

enum class FileFormat { npy, npz, safetensors };

struct ArrayFile {
  FileFormat format = FileFormat::npz;
  Arrays arrays{};  ///< The one array of an npy file is named "arr_0".
  std::map<std::string, std::string> metadata{};  ///< Only safetensors has any.
};

struct ReadOptions {
  /// Reads only the arrays whose names start so. It is an error if none does.
  std::string prefix{};

  Limits limits{};
};

/// Tells the format by the content. Integers are widened to int32 or int64, except in the files of
/// `save_nest` and of exported streams. `convert_to_signature` narrows them again.
ArrayFile read_arrays(const std::filesystem::path& path, const ReadOptions& options = {});

/// Writes a new file and then renames it, so that a failure leaves an earlier file whole. The
/// name may not end in the extension of another format.
void write_arrays(const std::filesystem::path& path, const ArrayFile& file);

/// The same in memory, for safetensors alone, whatever `file.format` says.
ArrayFile from_safetensors(std::string_view bytes, const ReadOptions& options = {});
std::string to_safetensors(const ArrayFile& file);

}  // namespace nestrnn
