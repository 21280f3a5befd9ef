#include "rnn/internal/originals.h"

#include <cmath>
#include <utility>

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "nestrnn/core/creation.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::internal {
namespace {

constinit thread_local bool keeps_originals = true;
constinit thread_local int64_t dropped_weights = 0;

}  // namespace

KeepOriginals::KeepOriginals(bool keeps) : outer_(std::exchange(keeps_originals, keeps)) {}

KeepOriginals::~KeepOriginals() { keeps_originals = outer_; }

bool needs_original(const Tensor& weight, Precision precision) {
  if (precision == Precision::float16 || precision == Precision::int8) return keeps_originals;
  return !weight.device().is_cpu();  // a GPU mostly uses the original as it is
}

Tensor shape_only(const Tensor& weight) {
  if (!weight.defined()) return weight;
  dropped_weights += weight.size();
  return broadcast_to(full({}, NAN, weight.dtype(), weight.device()), weight.shape());
}

void release_freed_memory() {
  // malloc_trim walks the host's whole heap, which is not worth it for a small model.
  constexpr int64_t kMinWeights = 1 << 18;
  if (std::exchange(dropped_weights, 0) < kMinWeights) return;
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

}  // namespace nestrnn::internal
