// JSON that survives a failed allocation. nlohmann::json allocates when it destroys a non-empty
// container, and a failure there would terminate the process. So JSON is written as plain strings,
// and parsed values are emptied before they are destroyed.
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

  /// Throws, naming `what`, unless the text is one JSON value nested at most `max_depth` deep.
  const nlohmann::json& parse(const std::string& text, std::string_view what, int max_depth);

 private:
  nlohmann::json root_;
};

/// Quotes and escapes the text. Throws unless it is UTF-8.
std::string json_string(std::string_view text);

/// Each item is JSON already.
std::string json_array(const std::vector<std::string>& items);
std::string json_object(const std::vector<std::pair<std::string, std::string>>& items);

}  // namespace nestrnn::internal
