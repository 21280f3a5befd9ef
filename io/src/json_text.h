// JSON that survives a failed allocation. nlohmann::json allocates to destroy a container that is
// not empty, and a failure there would end the host. So text is written by hand, and what is read
// is emptied first.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <nlohmann/json.hpp>

namespace nestrnn::internal {

class JsonDocument {
 public:
  JsonDocument() = default;
  ~JsonDocument();
  JsonDocument(const JsonDocument&) = delete;
  JsonDocument& operator=(const JsonDocument&) = delete;

  /// Throws bad_file, about `what`, unless the text is one value that nests at most so deep.
  const nlohmann::json& parse(const std::string& text, std::string_view what, int max_depth);

 private:
  nlohmann::json root_;
};

/// Throws unless the text is UTF-8.
std::string json_string(std::string_view text);

/// Each item is JSON already.
std::string json_array(const std::vector<std::string>& items);
std::string json_object(const std::vector<std::pair<std::string, std::string>>& items);

}  // namespace nestrnn::internal
