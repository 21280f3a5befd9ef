// Detects a file's format.
#include "io/src/formats.h"

#include <algorithm>

#include "core/internal/check.h"
#include "io/internal/loaded_cell.h"
#include "io/src/other_formats.h"
#include "nestrnn/io/graph.h"

namespace nestrnn::internal {
namespace {

std::string start_of(Input& file) {
  std::string start = file.read_text(std::min<int64_t>(file.size(), 32), "header");
  file.seek(0);
  return start;
}

}  // namespace

std::string FileOrBytes::name() const {
  return bytes ? "the model's bytes" : printable(path.string());
}

std::unique_ptr<Input> open_input(const FileOrBytes& source) {
  if (source.bytes) return std::make_unique<InputBytes>(*source.bytes);
  refuse_model_folders(source.path);
  return std::make_unique<InputFile>(source.path);
}

std::optional<FileFormat> format_of(Input& file) {
  const std::string start = start_of(file);
  if (start.starts_with(kNpyMagic)) return FileFormat::npy;
  if (start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06")) return FileFormat::npz;
  // A safetensors file starts with its header's length, whose high bytes are zeros, unlike text.
  // GGUF has zeros there too, before its tensor count.
  if (start.size() > 8 && start[8] == '{' && start[7] == 0 && !start.starts_with("GGUF"))
    return FileFormat::safetensors;
  return std::nullopt;
}

// Protobuf has no magic number, but every writer starts with field 1, the version.
bool looks_like_onnx(const FileOrBytes& source, Input& file) {
  return !format_of(file) &&
         (source.bytes || start_of(file).starts_with('\x08') || source.path.extension() == ".onnx");
}

bool is_onnx(const FileOrBytes& source) {
  try {
    return looks_like_onnx(source, *open_input(source));
  } catch (const Error&) {
    return false;
  }
}

}  // namespace nestrnn::internal

bool nestrnn::is_onnx(const std::filesystem::path& path) {
  return internal::is_onnx(internal::FileOrBytes{path});
}
