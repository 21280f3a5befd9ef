// Loads cuBLAS and the driver. The emulator in tests/cuda replaces this file.
#include <dlfcn.h>

#include "core/internal/check.h"
#include "cuda/src/blas.h"
#include "cuda/src/runtime.h"

namespace nestrnn::internal::cuda {
namespace {

void* open_library() {
  const std::string name = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
  if (void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  const std::string reason = dlerror();
  // The toolkit's installer leaves its folder off the loader's path.
  if (void* library = dlopen(("/usr/local/cuda/lib64/" + name).c_str(), RTLD_NOW | RTLD_LOCAL))
    return library;
  fail(ErrorCode::device, "cuda: can't load cuBLAS: {}; add its folder to LD_LIBRARY_PATH", reason);
}

}  // namespace

void* driver_symbol(const char* name) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  void* symbol = library != nullptr ? dlsym(library, name) : nullptr;
  if (symbol == nullptr) fail(ErrorCode::device, "cuda: can't find {} in the driver", name);
  return symbol;
}

void* cublas_symbol(const char* name) {
  static void* const library = open_library();
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) fail(ErrorCode::device, "cuda: this cuBLAS has no {}", name);
  return symbol;
}

}  // namespace nestrnn::internal::cuda
