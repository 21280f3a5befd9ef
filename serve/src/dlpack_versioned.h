#pragma once

#include <cstdint>

#include <dlpack/dlpack.h>

#ifndef DLPACK_MAJOR_VERSION
// The layout of DLPack 1.0, which Debian 12's header predates.
struct DLManagedTensorVersioned {
  struct {
    uint32_t major;
    uint32_t minor;
  } version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned* self);
  uint64_t flags;
  DLTensor dl_tensor;
};
#endif
