#include "output.h"

#include <csignal>
#include <filesystem>

#include "nestrnn/core/elementwise.h"
#include "nestrnn/core/error.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

class HeldSignals {
 public:
  HeldSignals() {
    sigset_t held;
    sigemptyset(&held);
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&held, signal);
    pthread_sigmask(SIG_BLOCK, &held, &before_);
  }
  ~HeldSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;

 private:
  sigset_t before_{};
};

}  // namespace

void check_output(const std::string& output, std::initializer_list<std::string> sources) {
  std::error_code ignored;
  const std::filesystem::path folder = std::filesystem::path(output).parent_path();
  if (!folder.empty() && !std::filesystem::is_directory(folder, ignored)) {
    throw Error(ErrorCode::io,
                fmt::format("{}: can't write it: there is no folder {}", output, folder.string()));
  }
  for (const std::string& source : sources) {
    if (std::filesystem::equivalent(source, output, ignored)) {
      throw Error(ErrorCode::invalid_argument,
                  fmt::format("{}: the output would replace {}", output, source));
    }
  }
}

void deliver(const Arrays& arrays, const std::string& path) {
  if (path.empty()) return print_arrays(arrays);
  ArrayFile file{path.ends_with(".safetensors") ? FileFormat::safetensors : FileFormat::npz,
                 arrays};
  if (path.ends_with(".npy")) {
    const auto output = arrays.find("output");
    file = {FileFormat::npy, output != arrays.end() ? Arrays{*output} : arrays};
  }
  for (auto& [name, array] : file.arrays) {
    // NumPy has no bfloat16, and float32 holds each of its values.
    if (array.dtype() == DType::bfloat16 && file.format != FileFormat::safetensors)
      array = cast(array, DType::float32);
  }
  write_whole([&] { write_arrays(path, file); });
}

void write_whole(const std::function<void()>& write) {
  std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file size is an error like any other
  const HeldSignals held;
  write();
}

}  // namespace nestrnn::cli
