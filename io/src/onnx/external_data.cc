#include "io/src/onnx/external_data.h"

#include <algorithm>

namespace nestrnn::internal::onnx {
namespace {

namespace fs = std::filesystem;

// Links are followed first, so that none leads out of the folder either.
fs::path confined(const fs::path& folder, std::string_view location) {
  const auto refuse = [] {
    fail(ErrorCode::bad_file, "external data must be a file inside the model's folder");
  };
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      location.find('\0') != std::string_view::npos)
    refuse();
  std::error_code error;
  const fs::path root = fs::canonical(folder.empty() ? "." : folder, error);
  fs::path path = error ? fs::path() : fs::canonical(root / relative, error);
  if (error) fail(ErrorCode::io, "can't open it: {}; keep it beside the model", error.message());
  if (std::ranges::mismatch(root, path).in1 != root.end()) refuse();
  return path;
}

}  // namespace

InputFile open_external_data(const TensorSource& source, std::string_view location) {
  return InputFile(confined(source.folder, location));
}

}  // namespace nestrnn::internal::onnx
