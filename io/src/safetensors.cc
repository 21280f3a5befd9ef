// A safetensors file is the length of a JSON header, that header, and the elements of each tensor.
#include <algorithm>
#include <vector>

#include "core/internal/check.h"
#include "io/src/formats.h"
#include "io/src/json_text.h"

namespace nestrnn::internal {
namespace {

using nlohmann::json;

constexpr int64_t kMaxHeaderBytes = 100'000'000;  // the format's own limit
constexpr auto kMetadata = "__metadata__";

struct Entry {
  std::string name;
  std::string dtype;
  std::vector<int64_t> sizes;
  int64_t begin = 0;
  int64_t end = 0;
};

std::vector<int64_t> sizes_in(const json& entry, const char* key) {
  const auto is_size = [](const json& value) {
    return value.is_number_unsigned() && std::in_range<int64_t>(value.get<uint64_t>());
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    fail(ErrorCode::bad_file, "damaged header: expected a list of sizes as '{}'", key);
  }
  return list->get<std::vector<int64_t>>();
}

Entry parse_entry(const std::string& name, const json& entry) {
  const std::vector<int64_t> offsets = sizes_in(entry, "data_offsets");
  const auto dtype = entry.find("dtype");
  if (offsets.size() != 2 || offsets[0] > offsets[1] || dtype == entry.end() ||
      !dtype->is_string()) {
    fail(ErrorCode::bad_file, "damaged header: expected a dtype, and two offsets in order");
  }
  return {name, dtype->get<std::string>(), sizes_in(entry, "shape"), offsets[0], offsets[1]};
}

std::map<std::string, std::string> parse_metadata(const json& metadata) {
  if (metadata.is_null()) return {};
  const auto is_text = [](const json& value) { return value.is_string(); };
  if (!metadata.is_object() || !std::ranges::all_of(metadata, is_text)) {
    fail(ErrorCode::bad_file, "damaged header: expected strings in {}", kMetadata);
  }
  return metadata.get<std::map<std::string, std::string>>();
}

const json& read_header(Input& file, const ReadBudget& budget, JsonDocument& document) {
  const auto length = static_cast<int64_t>(file.read_little_endian(8, "header"));
  file.expect(length, "header");
  budget.check_header(length);
  if (length > kMaxHeaderBytes)
    fail(ErrorCode::limit_exceeded, "the format allows a header of {} bytes, got {}",
         kMaxHeaderBytes, length);
  const json& header = document.parse(file.read_text(length, "header"), "header", 8);
  if (!header.is_object()) fail(ErrorCode::bad_file, "damaged header: expected a JSON object");
  return header;
}

Tensor read_tensor(Input& file, const Entry& entry, ReadBudget& budget) {
  const StoredType* type = find_stored_type(&StoredType::safetensors, entry.dtype);
  if (type == nullptr)
    fail(ErrorCode::unsupported, "the dtype {} is not supported", printable(entry.dtype));
  const Shape shape(entry.sizes);
  if (shape.elements() * type->bytes != entry.end - entry.begin) {
    fail(ErrorCode::bad_file, "expected {} bytes for {}{}, got {}", shape.elements() * type->bytes,
         entry.dtype, shape, entry.end - entry.begin);
  }
  return read_elements(file, *type, shape, false, budget);
}

}  // namespace

ArrayFile read_safetensors(Input& file, std::string_view prefix, ReadBudget& budget) {
  ArrayFile result{FileFormat::safetensors};
  std::vector<Entry> entries;
  JsonDocument document;
  const json& header = read_header(file, budget, document);
  for (auto item = header.begin(); item != header.end(); ++item) {
    if (item.key() == kMetadata) {
      result.metadata = parse_metadata(*item);
    } else {
      budget.count_one();
      entries.push_back(
          with_context(printable(item.key()), [&] { return parse_entry(item.key(), *item); }));
    }
  }

  // The tensors must tile the rest of the file exactly.
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  int64_t end = 0;
  for (const Entry& entry : entries) {
    if (entry.begin != end) {
      fail(ErrorCode::bad_file, "{}: damaged header: expected its data at offset {}, got {}",
           printable(entry.name), end, entry.begin);
    }
    end = entry.end;
  }
  file.expect(end, "tensor data");
  if (file.remaining() > end)
    fail(ErrorCode::bad_file, "{} bytes follow the last tensor", file.remaining() - end);

  const int64_t start = file.size() - end;
  for (const Entry& entry : entries) {
    Tensor& tensor = result.arrays[entry.name];
    if (!entry.name.starts_with(prefix)) continue;
    file.seek(start + entry.begin);
    tensor = with_context(printable(entry.name), [&] { return read_tensor(file, entry, budget); });
  }
  return result;
}

void write_safetensors(const std::function<void(std::string_view)>& write,
                       const ArrayFile& contents) {
  require(!contents.arrays.contains(kMetadata), "{} can't be the name of an array", kMetadata);
  // Wide elements first, which leaves each tensor aligned for readers that map the file.
  std::vector<std::pair<std::string, Tensor>> arrays(contents.arrays.begin(),
                                                     contents.arrays.end());
  std::ranges::sort(arrays, {}, [](const auto& array) {
    return std::pair(-size_of(array.second.dtype()), std::string_view(array.first));
  });

  std::vector<std::pair<std::string, std::string>> metadata;
  metadata.reserve(contents.metadata.size());
  for (const auto& [key, value] : contents.metadata) metadata.emplace_back(key, json_string(value));
  std::vector<std::pair<std::string, std::string>> header;
  if (!metadata.empty()) header.emplace_back(kMetadata, json_object(metadata));
  size_t end = 0;
  for (const auto& [name, tensor] : arrays) {
    const size_t begin = std::exchange(end, end + bytes_of(tensor).size());
    header.emplace_back(
        name, fmt::format(R"({{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})",
                          stored_type_of(tensor.dtype()).safetensors, tensor.shape(), begin, end));
  }
  std::string text = json_object(header);
  if (std::ssize(text) + 8 > kMaxHeaderBytes) {
    fail(ErrorCode::limit_exceeded, "the names and shapes take more than the format's {} bytes",
         kMaxHeaderBytes);
  }
  text.append((8 - text.size() % 8) % 8, ' ');
  write(little_endian(text.size(), 8) + text);
  for (const auto& array : arrays) write(bytes_of(array.second));
}

}  // namespace nestrnn::internal
