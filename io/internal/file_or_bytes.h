#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace nestrnn::internal {

/// What is to be read: a file, or bytes that the caller holds meanwhile.
struct FileOrBytes {
  std::filesystem::path path{};  // empty for bytes
  std::optional<std::string_view> bytes{};

  /// For messages.
  std::string name() const;
};

}  // namespace nestrnn::internal
