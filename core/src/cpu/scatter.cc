#include <cstring>

#include "core/internal/check.h"
#include "core/internal/dispatch.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/cpu_backend.h"

namespace nestrnn::internal {

void CpuBackend::scatter(const Tensor& indices, const Tensor& updates,
                         std::optional<BinaryOp> reduction, const Tensor& out) const {
  const std::span<const int64_t> index_values(raw<int64_t>(indices), indices.size());
  const int64_t size = updates.size() / indices.size();
  const int64_t blocks = out.size() / size;
  for (const int64_t index : index_values)
    require(0 <= index && index < blocks, "scatter: index {} is out of range for {} blocks", index,
            blocks);
  visit_element(out.dtype(), [&]<class T>(T) {
    const T* from = raw<T>(updates);
    T* const first = raw<T>(out);
    for (const int64_t index : index_values) {
      T* to = first + index * size;
      if (reduction) {
        for (int64_t i = 0; i < size; ++i) to[i] = combine(*reduction, to[i], from[i]);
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
