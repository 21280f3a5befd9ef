#include "core/internal/check.h"

namespace nestrnn::internal {

std::string describe(const Tensor& tensor) {
  if (!tensor.defined()) return "None";
  const std::string spec = to_string(spec_of(tensor));
  return tensor.device().is_cpu() ? spec : spec + " on " + to_string(tensor.device());
}

void throw_error(ErrorCode code, fmt::string_view format, fmt::format_args args) {
  // The whole message is escaped again, since the keys of nests may come from files too.
  throw Error(code, detail::escaped(fmt::vformat(format, args)));
}

}  // namespace nestrnn::internal
