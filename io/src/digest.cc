#include "io/internal/digest.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "core/internal/check.h"
#include "io/src/elements.h"

namespace nestrnn::internal {

struct Digest::State {
  XXH3_state_t hash;
};

Digest::Digest() : state_(std::make_shared<State>()) { XXH3_128bits_reset(&state_->hash); }

Digest& Digest::add(std::string_view text) {
  const std::string length = fmt::format("{}:", text.size());
  XXH3_128bits_update(&state_->hash, length.data(), length.size());
  XXH3_128bits_update(&state_->hash, text.data(), text.size());
  return *this;
}

Digest& Digest::add(const Tensor& tensor) {
  if (!tensor.defined()) return add("None");
  const Tensor host = tensor.to(Device::cpu()).contiguous();
  return add(fmt::format("{}{}", host.dtype(), host.shape())).add(bytes_of(host));
}

std::string Digest::text() const {
  const XXH128_hash_t value = XXH3_128bits_digest(&state_->hash);
  return fmt::format("{:016x}{:016x}", value.high64, value.low64);
}

}  // namespace nestrnn::internal
