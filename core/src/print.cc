#include <ostream>

#include "core/internal/check.h"
#include "core/internal/dispatch.h"
#include "core/internal/row_ops.h"
#include "core/internal/trace.h"
#include "nestrnn/core/elementwise.h"

namespace nestrnn {
namespace {

// In a tensor of more than kShownWhole elements, only the ends of each axis are shown.
constexpr int64_t kShownWhole = 64;
constexpr int64_t kShownAtEachEnd = 3;

void append_values(const Tensor& x, bool shorten, std::string& text) {
  if (x.rank() == 0) {
    // float32 holds every value of a dtype that is only for storage.
    const bool is_stored = size_of(x.dtype()) < 4 && x.dtype() != DType::boolean;
    const Tensor value = is_stored ? cast(x, DType::float32) : x;
    return internal::visit_element(value.dtype(),
                                   [&]<class T>(T) { text += fmt::format("{}", value.item<T>()); });
  }
  const int64_t count = x.shape(0);
  text += '[';
  for (int64_t i = 0; i < count; ++i) {
    if (i > 0) text += ", ";
    if (shorten && i == kShownAtEachEnd && count > 2 * kShownAtEachEnd) {
      text += "..., ";
      i = count - kShownAtEachEnd;
    }
    append_values(internal::index_along(x, 0, i), shorten, text);
  }
  text += ']';
}

}  // namespace

std::string to_string(const Tensor& tensor) {
  std::string text = internal::describe(tensor);
  if (!tensor.defined() || tensor.size() == 0) return text;
  if (internal::is_batched(tensor)) return text + " for each example";
  text += ' ';
  append_values(internal::value_of(tensor).to(Device::cpu()), tensor.size() > kShownWhole, text);
  return text;
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  return out << to_string(tensor);
}

}  // namespace nestrnn
