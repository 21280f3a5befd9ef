// An npz file is a zip archive of npy files.
#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <memory>

#include <zip.h>

#include "core/internal/check.h"
#include "io/src/formats.h"
#include "io/src/json_text.h"
#include "io/src/other_formats.h"

namespace nestrnn::internal {
namespace {

constexpr std::string_view kSuffix = ".npy";
constexpr uint64_t kMaxDeflateRatio = 1032;

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

// libzip reports some failed allocations as damage, so check errno, which `open_archive` cleared.
[[noreturn]] void fail_zip(ErrorCode code, std::string_view what, zip_error_t* error) {
  if (errno == ENOMEM) fail(ErrorCode::out_of_memory, "there is no memory for the zip archive");
  const char* reason = zip_error_strerror(error);
  fail(code, "{}: {}", what, reason != nullptr ? reason : "an unknown fault");
}

// On failure, returns null and sets `code` to libzip's error.
zip_t* open_bytes(std::string_view bytes, int* code) {
  zip_error_t error;
  zip_error_init(&error);
  zip_source_t* buffer = zip_source_buffer_create(bytes.data(), bytes.size(), 0, &error);
  zip_t* archive = buffer != nullptr ? zip_open_from_source(buffer, ZIP_RDONLY, &error) : nullptr;
  if (archive == nullptr) zip_source_free(buffer);
  *code = zip_error_code_zip(&error);
  zip_error_fini(&error);
  return archive;
}

Archive open_archive(const FileOrBytes& source, int flags) {
  int code = 0;
  errno = 0;
  Archive archive(
      source.bytes ? open_bytes(*source.bytes, &code) : zip_open(source.path.c_str(), flags, &code),
      zip_discard);
  if (archive != nullptr) return archive;
  if (code == ZIP_ER_NOZIP && errno != ENOMEM)
    fail(ErrorCode::bad_file, "truncated or damaged: the zip archive has no end");
  zip_error_t error;
  zip_error_init_with_code(&error, code);
  const std::unique_ptr<zip_error_t, decltype(&zip_error_fini)> finisher(&error, zip_error_fini);
  fail_zip(flags == ZIP_RDONLY ? ErrorCode::bad_file : ErrorCode::io, "can't open the zip archive",
           &error);
}

class Member final : public ByteSource {
 public:
  Member(zip_t* archive, const zip_stat_t& entry)
      : file_(zip_fopen_index(archive, entry.index, 0), zip_fclose),
        remaining_(static_cast<int64_t>(entry.size)) {
    if (file_ == nullptr) fail_zip(ErrorCode::bad_file, "can't read it", zip_get_error(archive));
  }

  int64_t remaining() const override { return remaining_; }

  void read(void* to, int64_t bytes) override {
    for (auto* next = static_cast<char*>(to); bytes > 0;) {
      const int64_t got = read_some(next, bytes);
      if (got == 0)
        fail(ErrorCode::bad_file, "truncated: it has fewer bytes than the archive says");
      next += got;
      bytes -= got;
      remaining_ -= got;
    }
  }

  // The checksum is compared only on reading past the end.
  void finish() {
    char extra = 0;
    if (read_some(&extra, 1) != 0)
      fail(ErrorCode::bad_file, "it has more bytes than the archive says");
  }

 private:
  int64_t read_some(void* to, int64_t bytes) {
    const int64_t got = zip_fread(file_.get(), to, bytes);
    if (got < 0) fail_zip(ErrorCode::bad_file, "damaged", zip_file_get_error(file_.get()));
    return got;
  }

  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_;
  int64_t remaining_;
};

// Checks the limits against the end-of-directory record, before libzip reads the whole directory.
// An archive with no such record is left for libzip to reject.
void check_directory(Input& file, const ReadBudget& budget) {
  constexpr int64_t kEndBytes = 22;
  constexpr int64_t kZip64Bytes = 56 + 20;  // its own end record, and the locator after that
  const int64_t tail_bytes = std::min(file.size(), kZip64Bytes + kEndBytes + 0xffff);
  file.seek(file.size() - tail_bytes);
  const std::string tail = file.read_text(tail_bytes, "directory");
  const size_t end = tail.rfind("PK\x05\x06");
  if (end == std::string::npos || tail.size() - end < kEndBytes) return;
  const auto field = [&](size_t at, int bytes) {
    return InputBytes(std::string_view(tail).substr(at)).read_little_endian(bytes, "directory");
  };
  const bool is_zip64 = end >= kZip64Bytes && tail.compare(end - kZip64Bytes, 4, "PK\x06\x06") == 0;
  budget.check_count(is_zip64 ? field(end - kZip64Bytes + 32, 8) : field(end + 10, 2));
  budget.check_header(is_zip64 ? field(end - kZip64Bytes + 40, 8) : field(end + 12, 4));
}

// Unzipping turns each name into a path, so the name must be a safe one.
void check_member_name(const std::string& name) {
  require(name.find('\0') == std::string::npos, "a name in an npz has no zero byte");
  json_string(name);  // which throws unless it is UTF-8
  std::string path = "/" + name + "/";
  std::ranges::replace(path, '\\', '/');
  require(path.find("/../") == std::string::npos,
          "a name in an npz can't lead out of its folder; use safetensors");
}

}  // namespace

Arrays read_npz(const FileOrBytes& source, Input& file, std::string_view prefix,
                ReadBudget& budget) {
  check_directory(file, budget);
  const Archive archive = open_archive(source, ZIP_RDONLY);
  std::vector<zip_stat_t> entries(zip_get_num_entries(archive.get(), 0));
  std::string other_names;
  for (size_t i = 0; i < entries.size(); ++i) {
    budget.count_one();
    if (zip_stat_index(archive.get(), i, 0, &entries[i]) != 0) {
      fail_zip(ErrorCode::bad_file, "damaged zip archive", zip_get_error(archive.get()));
    }
    if (const std::string_view name = entries[i].name;
        !name.ends_with(kSuffix) && !name.ends_with('/'))
      other_names.append(name) += '\n';
  }
  refuse_other_archives(other_names);

  Arrays arrays;
  auto unclaimed = static_cast<uint64_t>(file.size());  // so that members can't share their bytes
  for (const zip_stat_t& entry : entries) {
    std::string name = entry.name;
    if (name.ends_with('/') && entry.size == 0) continue;  // a folder, from zipping by hand
    if (name.ends_with(kSuffix)) name.resize(name.size() - kSuffix.size());
    with_context(printable(name), [&] {
      const uint64_t ratio = entry.comp_method == ZIP_CM_STORE ? 1 : kMaxDeflateRatio;
      if (entry.comp_size > unclaimed || entry.size > entry.comp_size * ratio) {
        fail(ErrorCode::bad_file, "damaged: the archive is too short to hold its {} bytes",
             entry.size);
      }
      unclaimed -= entry.comp_size;
      const auto [it, is_new] = arrays.try_emplace(name);
      if (!is_new) fail(ErrorCode::bad_file, "the archive has two arrays of this name");
      if (!name.starts_with(prefix)) return;
      Member member(archive.get(), entry);
      it->second = read_npy(member, budget);
      member.finish();
    });
  }
  return arrays;
}

void write_npz(OutputFile& file, const Arrays& arrays) {
  // libzip won't write an empty archive, which is just an end-of-directory record.
  if (arrays.empty()) return file.write("PK\x05\x06" + std::string(18, '\0'));
  std::deque<std::string> headers;  // libzip reads them only as it closes
  Archive archive = open_archive({file.temporary_path()}, ZIP_CREATE | ZIP_TRUNCATE);
  const auto check = [&](bool ok) {
    if (!ok) fail_zip(ErrorCode::io, "can't write it", zip_get_error(archive.get()));
  };
  const auto fragment = [](std::string_view bytes) {
    return zip_buffer_fragment_t{reinterpret_cast<uint8_t*>(const_cast<char*>(bytes.data())),
                                 bytes.size()};
  };
  for (const auto& array : arrays) {
    const std::string& name = array.first;
    with_context(printable(name), [&] {
      check_member_name(name);
      headers.push_back(npy_header(array.second));
    });
    const std::array parts{fragment(headers.back()), fragment(bytes_of(array.second))};
    zip_source_t* source = zip_source_buffer_fragment(archive.get(), parts.data(), parts.size(), 0);
    check(source != nullptr);
    const int64_t index =
        zip_file_add(archive.get(), (name + ".npy").c_str(), source, ZIP_FL_ENC_UTF_8);
    if (index < 0) zip_source_free(source);
    check(index >= 0 && zip_set_file_compression(archive.get(), index, ZIP_CM_STORE, 0) == 0);
    // Use zip's earliest date, as NumPy does, so that equal arrays make equal files.
    check(zip_file_set_dostime(archive.get(), index, 0, (1 << 5) | 1, 0) == 0);
  }
  check(zip_close(archive.get()) == 0);
  std::ignore = archive.release();  // closing has freed it
}

}  // namespace nestrnn::internal
