// File access. Errors don't name the path: the caller prefixes it.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace nestrnn::internal {

/// Bytes to read in order, whose count is known before any is read.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  virtual int64_t remaining() const = 0;

  /// Throws if fewer than `bytes` remain.
  virtual void read(void* to, int64_t bytes) = 0;

  /// Throws unless `bytes` bytes remain. The message names `what`.
  void expect(int64_t bytes, std::string_view what) const;

  std::string read_text(int64_t bytes, std::string_view what);
  uint64_t read_little_endian(int bytes, std::string_view what);
};

/// Bytes that may be read in any order.
class Input : public ByteSource {
 public:
  int64_t size() const { return size_; }
  void seek(int64_t position) { position_ = position; }
  int64_t remaining() const override { return size_ - position_; }

 protected:
  int64_t size_ = 0;
  int64_t position_ = 0;
};

class InputBytes final : public Input {
 public:
  explicit InputBytes(std::string_view bytes) : bytes_(bytes) { size_ = std::ssize(bytes); }

  void read(void* to, int64_t bytes) override;

 private:
  std::string_view bytes_;
};

/// Closes a file descriptor.
class FileDescriptor {
 public:
  explicit FileDescriptor(int number) : number_(number) {}
  ~FileDescriptor();
  FileDescriptor(const FileDescriptor&) = delete;
  FileDescriptor& operator=(const FileDescriptor&) = delete;

  int number() const { return number_; }

 private:
  int number_;
};

/// Uses pread rather than mmap, so that a file which shrinks gives an error instead of SIGBUS.
class InputFile final : public Input {
 public:
  explicit InputFile(const std::filesystem::path& path);

  void read(void* to, int64_t bytes) override;

 private:
  FileDescriptor descriptor_;
};

/// A temporary file beside the target, which replaces it on `commit` and is otherwise removed.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  /// For a library that opens its output by path.
  const std::filesystem::path& temporary_path() const { return temporary_; }

  void write(std::string_view bytes);
  void commit();

 private:
  std::filesystem::path target_;
  std::filesystem::path temporary_;
  FileDescriptor descriptor_;
};

std::string little_endian(uint64_t value, int bytes);

}  // namespace nestrnn::internal
