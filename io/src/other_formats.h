// The files that people bring by mistake. Each is named, with the way to convert it.
#pragma once

#include <filesystem>
#include <string_view>

#include "io/src/file.h"

namespace nestrnn::internal {

/// Throws if the content is of a kind that is known, and is neither ONNX nor arrays. It is not for
/// an npy, npz or safetensors file that is about to be read, whose first bytes could mislead it.
void refuse_other_formats(Input& file);

/// The same for a file that should hold `bytes` of raw elements at `offset`, which may be any.
void refuse_other_formats_as_data(Input& file, int64_t offset, int64_t bytes);

/// By the name of one member of a zip archive, or by a text that holds those of all.
void refuse_other_archives(std::string_view names);

/// If the path is the folder of a model.
void refuse_model_folders(const std::filesystem::path& path);

}  // namespace nestrnn::internal
