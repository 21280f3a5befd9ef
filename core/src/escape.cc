#include <bit>
#include <cstdint>

#include "core/internal/check.h"

namespace nestrnn {
namespace {

// Control characters, which terminals obey, and those that break a line or change its direction.
bool is_harmful(uint32_t code_point) {
  return code_point < 0x20 || (code_point >= 0x7f && code_point < 0xa0) || code_point == 0x61c ||
         code_point == 0x200e || code_point == 0x200f ||
         (code_point >= 0x2028 && code_point <= 0x202e) ||
         (code_point >= 0x2066 && code_point <= 0x2069);
}

// The length in bytes of the first code point, or 0 if it is harmful or invalid UTF-8.
size_t printable_prefix_bytes(std::string_view text) {
  const auto first = static_cast<uint8_t>(text[0]);
  const size_t size = std::countl_one(first);
  if (size == 0) return is_harmful(first) ? 0 : 1;
  if (size == 1 || size > 4 || size > text.size()) return 0;
  uint32_t code_point = first & (0x7fU >> size);
  for (const char byte : text.substr(1, size - 1)) {
    if ((byte & 0xc0) != 0x80) return 0;
    code_point = code_point << 6 | (byte & 0x3f);
  }
  const uint32_t least = size == 2 ? 0x80 : uint32_t{1} << (5 * size - 4);
  const bool is_valid =
      code_point >= least && code_point <= 0x10ffff && (code_point < 0xd800 || code_point > 0xdfff);
  return is_valid && !is_harmful(code_point) ? size : 0;
}

}  // namespace

std::string detail::escaped(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t size = printable_prefix_bytes(text);
    result += size > 0 ? std::string(text.substr(0, size))
                       : fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    text.remove_prefix(size > 0 ? size : 1);
  }
  return result;
}

std::string internal::printable(std::string_view text) {
  constexpr size_t kKeptAtEachEnd = 150;
  if (text.size() <= 3 * kKeptAtEachEnd) return detail::escaped(text);
  return detail::escaped(text.substr(0, kKeptAtEachEnd)) + "..." +
         detail::escaped(text.substr(text.size() - kKeptAtEachEnd));
}

}  // namespace nestrnn
