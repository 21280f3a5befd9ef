#include "io/src/json_text.h"

#include <sstream>

#include "core/internal/check.h"

namespace nestrnn::internal {
namespace {

using nlohmann::json;

// Avoids json's own iterators, which may throw.
void empty_out(json& value) noexcept {
  if (auto* array = value.get_ptr<json::array_t*>()) {
    for (json& item : *array) empty_out(item);
    array->clear();
  } else if (auto* object = value.get_ptr<json::object_t*>()) {
    for (auto& item : *object) empty_out(item.second);
    object->clear();
  }
}

// Validates the syntax and the depth before any value is built.
class Checker final : public json::json_sax_t {
 public:
  Checker(std::string_view what, int max_depth) : what_(what), levels_left_(max_depth) {}

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool string(std::string& /*value*/) override { return true; }
  bool binary(json::binary_t& /*value*/) override { return true; }
  bool key(std::string& /*value*/) override { return true; }
  bool start_object(size_t size) override { return start_array(size); }
  bool end_object() override { return end_array(); }

  bool start_array(size_t /*size*/) override {
    if (--levels_left_ < 0) fail(ErrorCode::limit_exceeded, "the {} is nested too deep", what_);
    return true;
  }
  bool end_array() override { return ++levels_left_ > 0; }

  bool parse_error(size_t at, const std::string& /*token*/,
                   const json::exception& /*error*/) override {
    fail(ErrorCode::bad_file, "damaged {}: it is no JSON, from byte {} on", what_, at);
  }

 private:
  std::string_view what_;
  int levels_left_;
};

}  // namespace

JsonDocument::~JsonDocument() { empty_out(root_); }

const json& JsonDocument::parse(const std::string& text, std::string_view what, int max_depth) {
  Checker checker(what, max_depth);
  json::sax_parse(text, &checker);
  std::istringstream(text) >> root_;  // the one way that builds in place
  return root_;
}

std::string json_string(std::string_view text) {
  try {
    return json(text).dump();
  } catch (const json::type_error&) {
    fail(ErrorCode::invalid_argument, "names, keys and metadata must be UTF-8");
  }
}

std::string json_array(const std::vector<std::string>& items) {
  std::string text = "[";
  for (const std::string& item : items) text.append(text.size() > 1 ? "," : "").append(item);
  return text + "]";
}

std::string json_object(const std::vector<std::pair<std::string, std::string>>& items) {
  std::string text = "{";
  for (const auto& [key, value] : items)
    text.append(text.size() > 1 ? "," : "").append(json_string(key)).append(":").append(value);
  return text + "}";
}

}  // namespace nestrnn::internal
