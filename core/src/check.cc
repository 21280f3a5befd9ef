#include "core/internal/check.h"

namespace nestrnn::internal {
namespace {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if (code < 0x20 || code == 0x7f) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += letter;
    }
  }
  return result;
}

}  // namespace

std::string describe(const Tensor& tensor) {
  if (!tensor.defined()) return "None";
  const std::string spec = to_string(spec_of(tensor));
  return tensor.device().is_cpu() ? spec : spec + " on " + to_string(tensor.device());
}

std::string printable(std::string_view text) {
  constexpr size_t kKeptAtEachEnd = 150;
  if (text.size() > 3 * kKeptAtEachEnd) {
    return printable(text.substr(0, kKeptAtEachEnd)) + "..." +
           printable(text.substr(text.size() - kKeptAtEachEnd));
  }
  return escaped(text);
}

void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  // Once more here, for the keys of nests, which may come from files too.
  throw Error(code, escaped(fmt::vformat(format, args)));
}

}  // namespace nestrnn::internal
