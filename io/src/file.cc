#include "io/src/file.h"

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/internal/check.h"

namespace nestrnn::internal {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxBytesPerCall = int64_t{1} << 30;

void check_system(bool ok, std::string_view action) {
  if (!ok) fail(ErrorCode::io, "can't {}: {}", action, std::generic_category().message(errno));
}

// The path to rename to. Renaming over a symlink would break the link, and renaming over a device
// would destroy the device.
fs::path final_target(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!fs::exists(status)) return path;
  if (!fs::is_regular_file(status)) fail(ErrorCode::io, "can't write it: it is no regular file");
  check_system(::access(path.c_str(), W_OK) == 0, "write it");
  const fs::path resolved = fs::canonical(path, error);
  return error ? path : resolved;
}

fs::path temporary_beside(const fs::path& target) {
  std::random_device random;
  return target.parent_path() / fmt::format(".nestrnn-{:08x}{:08x}.tmp", random(), random());
}

}  // namespace

void ByteSource::expect(int64_t bytes, std::string_view what) const {
  if (bytes >= 0 && bytes <= remaining()) return;
  fail(ErrorCode::bad_file, "truncated or damaged: expected {} bytes of {}, got {}",
       static_cast<uint64_t>(bytes), what, remaining());
}

std::string ByteSource::read_text(int64_t bytes, std::string_view what) {
  expect(bytes, what);
  std::string text(bytes, '\0');
  read(text.data(), bytes);
  return text;
}

uint64_t ByteSource::read_little_endian(int bytes, std::string_view what) {
  uint64_t value = 0;
  for (int shift = 0; const char byte : read_text(bytes, what)) {
    value |= uint64_t{static_cast<unsigned char>(byte)} << std::exchange(shift, shift + 8);
  }
  return value;
}

std::string little_endian(uint64_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> (8 * i));
  return text;
}

void InputBytes::read(void* to, int64_t bytes) {
  expect(bytes, "data");
  position_ += static_cast<int64_t>(bytes_.copy(static_cast<char*>(to), bytes, position_));
}

FileDescriptor::~FileDescriptor() {
  if (number_ >= 0) ::close(number_);
}

// Without O_NONBLOCK, opening a pipe would wait for a writer.
InputFile::InputFile(const fs::path& path)
    : descriptor_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  check_system(descriptor_.number() >= 0 && ::fstat(descriptor_.number(), &status) == 0, "open it");
  if (!S_ISREG(status.st_mode)) {
    fail(ErrorCode::io, "expected a file, got a {}",
         S_ISDIR(status.st_mode) ? "folder" : "pipe or device");
  }
  size_ = status.st_size;
}

void InputFile::read(void* to, int64_t bytes) {
  for (auto* next = static_cast<char*>(to); bytes > 0;) {
    const ssize_t got =
        ::pread(descriptor_.number(), next, std::min(bytes, kMaxBytesPerCall), position_);
    if (got < 0 && errno == EINTR) continue;
    check_system(got >= 0, "read it");
    if (got == 0) fail(ErrorCode::bad_file, "truncated while it was being read");
    next += got;
    position_ += got;
    bytes -= got;
  }
}

OutputFile::OutputFile(const fs::path& path)
    : target_(final_target(path)),
      temporary_(temporary_beside(target_)),
      descriptor_(::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666)) {
  check_system(descriptor_.number() >= 0, "write it");
  // A private file stays private. Some file systems have no modes, which is no reason to stop.
  struct stat earlier{};
  if (::stat(target_.c_str(), &earlier) == 0)
    ::fchmod(descriptor_.number(), earlier.st_mode & 0777);
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void OutputFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t put =
        ::write(descriptor_.number(), bytes.data(), std::min(std::ssize(bytes), kMaxBytesPerCall));
    if (put < 0 && errno == EINTR) continue;
    check_system(put >= 0, "write it");
    bytes.remove_prefix(put);
  }
}

void OutputFile::commit() {
  // Reopen by path, since a library may have replaced the temporary file.
  const FileDescriptor written(::open(temporary_.c_str(), O_RDONLY | O_CLOEXEC));
  check_system(written.number() >= 0 && ::fsync(written.number()) == 0, "write it");
  check_system(::rename(temporary_.c_str(), target_.c_str()) == 0, "write it");
  temporary_.clear();
}

}  // namespace nestrnn::internal
