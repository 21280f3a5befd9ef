// The readers and writers of each format. Writers need contiguous tensors on the CPU.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "io/internal/file_or_bytes.h"
#include "io/src/elements.h"
#include "io/src/file.h"
#include "nestrnn/io/arrays.h"

namespace nestrnn::internal {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// The array must be all that `source` holds.
Tensor read_npy(ByteSource& source, ReadBudget& budget);

/// The bytes of an npy file before its elements.
std::string npy_header(const Tensor& tensor);

/// Here and in `read_safetensors`, an array whose name lacks `prefix` is listed, but is undefined.
Arrays read_npz(const FileOrBytes& source, Input& file, std::string_view prefix,
                ReadBudget& budget);
void write_npz(OutputFile& file, const Arrays& arrays);

ArrayFile read_safetensors(Input& file, std::string_view prefix, ReadBudget& budget);
void write_safetensors(const std::function<void(std::string_view)>& write,
                       const ArrayFile& contents);

/// Like `read_arrays`, for a file or bytes.
ArrayFile read_array_file(const FileOrBytes& source, const ReadOptions& options);

/// Drops the arrays whose names lack `prefix`. Throws if no name has it.
void keep_prefix(Arrays& arrays, const std::string& prefix);

std::unique_ptr<Input> open_input(const FileOrBytes& source);

/// Both expect the file's position to be 0, and leave it there.
std::optional<FileFormat> format_of(Input& file);
bool looks_like_onnx(const FileOrBytes& source, Input& file);

}  // namespace nestrnn::internal
