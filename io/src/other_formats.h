// Recognises formats that users pass by mistake. The error names the format, and how to convert it.
#pragma once

#include <filesystem>
#include <string_view>

#include "io/src/file.h"

namespace nestrnn::internal {

/// Throws if the content is a known format other than ONNX or arrays. Don't call it on an npy, npz
/// or safetensors file that is about to be read, whose first bytes could match by chance.
void refuse_other_formats(Input& file);

/// The same for a file that should hold `bytes` of raw elements at `offset`. Raw elements can look
/// like anything, so this needs stronger evidence.
void refuse_other_formats_as_data(Input& file, int64_t offset, int64_t bytes);

/// The same for a zip archive. `names` is one member's name, or text that contains all their names.
void refuse_other_archives(std::string_view names);

/// Throws if the path is a folder that holds a model.
void refuse_model_folders(const std::filesystem::path& path);

}  // namespace nestrnn::internal
