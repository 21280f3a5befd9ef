#include "output.h"

#include <csignal>

#include "nestrnn/core/elementwise.h"
#include "nestrnn/core/error.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;

 private:
  sigset_t before_{};
};

}  // namespace

void deliver(const Arrays& arrays, const std::string& path) {
  if (path.empty()) return print_arrays(arrays);
  const std::string extension = extension_of(path);
  ArrayFile file{extension == ".safetensors" ? FileFormat::safetensors : FileFormat::npz, arrays};
  if (extension == ".npy") {
    const auto output = arrays.find("output");
    file = {FileFormat::npy, output != arrays.end() ? Arrays{*output} : arrays};
  }
  for (auto& [name, array] : file.arrays) {
    // NumPy has no bfloat16, and float32 holds each of its values.
    if (array.dtype() == DType::bfloat16 && file.format != FileFormat::safetensors)
      array = cast(array, DType::float32);
  }
  write_uninterrupted([&] { write_arrays(path, file); });
}

void write_uninterrupted(const std::function<void()>& write) {
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file size is an error like any other
  const BlockedSignals held;
  write();
}

}  // namespace nestrnn::cli
