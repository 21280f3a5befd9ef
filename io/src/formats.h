// The readers and writers of each format. What is written is contiguous and on the CPU.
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
Tensor read_npy(ByteSource& source, Allowance& allowance);

/// All that comes before the elements.
std::string npy_header(const Tensor& tensor);

/// A reader leaves an array outside `prefix` undefined, and so still tells its name.
Arrays read_npz(const FileOrBytes& source, Input& file, std::string_view prefix,
                Allowance& allowance);
void write_npz(OutputFile& file, const Arrays& arrays);

ArrayFile read_safetensors(Input& file, std::string_view prefix, Allowance& allowance);
void write_safetensors(const std::function<void(std::string_view)>& write,
                       const ArrayFile& contents);

/// As the public one, which takes a path.
ArrayFile read_array_file(const FileOrBytes& source, const ReadOptions& options);

/// Throws if no name starts so.
void keep_prefix(Arrays& arrays, const std::string& prefix);

std::unique_ptr<Input> open_input(const FileOrBytes& source);

/// Both take a file at its start, and leave it there.
std::optional<FileFormat> format_of(Input& file);
bool looks_like_onnx(const FileOrBytes& source, Input& file);

}  // namespace nestrnn::internal
