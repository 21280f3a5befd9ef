#include <cstring>

#include "core/internal/dispatch.h"
#include "core/internal/graph_ops.h"
#include "core/internal/tensor_access.h"
#include "core/src/ops/rules.h"

namespace nestrnn::internal {

void write_blocks(const Tensor& target, std::span<const int64_t> offsets, const Tensor& blocks,
                  std::optional<BinaryOp> combination) {
  check_input("scatter", target, combination ? Takes::numbers : Takes::numbers_or_booleans);
  check_same_kind("scatter", target, blocks);
  require(target.device().is_cpu(), "scatter: expected a tensor on the CPU, got {}", target);
  if (blocks.size() == 0) return;
  const Tensor values = blocks.contiguous();
  const int64_t size = values.size() / std::ssize(offsets);
  visit_element(target.dtype(), [&]<class T>(T) {
    const T* from = raw<T>(values);
    for (const int64_t offset : offsets) {
      T* to = raw<T>(target) + offset;
      if (combination) {
        for (int64_t i = 0; i < size; ++i) to[i] = combine(*combination, to[i], from[i]);
      } else if (size == 1) {
        *to = *from;
      } else {
        std::memcpy(to, from, size * sizeof(T));
      }
      from += size;
    }
  });
}

}  // namespace nestrnn::internal
