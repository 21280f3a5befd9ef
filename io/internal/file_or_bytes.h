#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace nestrnn::internal {

/// A source to read: a file, or bytes that the caller keeps alive during the read.
struct FileOrBytes {
  std::filesystem::path path{};  // empty for bytes
  std::optional<std::string_view> bytes{};

  /// The name to show in messages.
  std::string name() const;
};

}  // namespace nestrnn::internal
