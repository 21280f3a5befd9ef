#include "io/src/onnx/external_data.h"

#include <algorithm>

namespace nestrnn::internal::onnx {
namespace {

namespace fs = std::filesystem;

// The canonical path. Empty if it doesn't exist.
fs::path resolved(const fs::path& path) {
  std::error_code error;
  return fs::canonical(path.empty() ? "." : path, error);
}

// The folder named blobs that a link points into. Empty for any other link, or a plain file.
fs::path blobs_behind(const fs::path& link) {
  std::error_code error;
  const fs::path folder = fs::read_symlink(link, error).parent_path();
  return folder.filename() == "blobs" ? resolved(link.parent_path() / folder) : fs::path();
}

// In a model hub's cache, each file of REPO/snapshots/REV/ is a link to one in REPO/blobs/. That
// may itself be a link into the store which all repositories share, REPO/../blobs/XX/.
bool is_in_the_same_cache(const fs::path& model, const fs::path& link, const fs::path& target) {
  const fs::path blobs = blobs_behind(model);
  if (blobs.empty() || blobs != blobs_behind(link)) return false;
  const fs::path folder = target.parent_path();
  return folder == blobs || folder.parent_path() == blobs.parent_path().parent_path() / "blobs";
}

// Resolves `location` inside the model's folder. Links are resolved before the check, so that a
// link can't lead out of the folder either.
fs::path confined(const fs::path& model, std::string_view location) {
  const auto refuse = [] {
    fail(ErrorCode::bad_file,
         "external data must be a file inside the model's folder, or a link into the folder of "
         "blobs that the model is a link into");
  };
  const fs::path relative = fs::path(location).lexically_normal();
  if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
      location.find('\0') != std::string_view::npos)
    refuse();
  std::error_code error;
  const fs::path root = fs::canonical(model.has_parent_path() ? model.parent_path() : ".", error);
  fs::path path = error ? fs::path() : fs::canonical(root / relative, error);
  if (error) fail(ErrorCode::io, "can't open it: {}; keep it beside the model", error.message());
  if (std::ranges::mismatch(root, path).in1 != root.end() &&
      !is_in_the_same_cache(model, root / relative, path))
    refuse();
  return path;
}

}  // namespace

InputFile open_external_data(const TensorSource& source, std::string_view location) {
  require(!source.model.empty(),
          "a model that is given as bytes can't have external data; load it from its path, or save "
          "it as one file with onnx.save(onnx.load(path), new_path)");
  return InputFile(confined(source.model, location));
}

}  // namespace nestrnn::internal::onnx
