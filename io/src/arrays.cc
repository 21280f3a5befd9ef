#include "nestrnn/io/arrays.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>

#include "core/internal/check.h"
#include "core/internal/log.h"
#include "core/internal/trace.h"
#include "io/src/formats.h"
#include "io/src/names.h"
#include "io/src/other_formats.h"
#include "nestrnn/core/elementwise.h"

namespace nestrnn {

using namespace internal;

namespace {

ArrayFile read_any(const FileOrBytes& source, const ReadOptions& options) {
  const std::unique_ptr<Input> input = open_input(source);
  Input& file = *input;
  ReadBudget budget(options.limits);
  const std::optional<FileFormat> format = format_of(file);
  if (format == FileFormat::npy) return {FileFormat::npy, {{"arr_0", read_npy(file, budget)}}};
  if (format == FileFormat::npz)
    return {FileFormat::npz, read_npz(source, file, options.prefix, budget)};
  if (format == FileFormat::safetensors) return read_safetensors(file, options.prefix, budget);
  refuse_other_formats(file);
  std::string kind = looks_like_onnx(source, file) ? "an ONNX graph" : "another kind of file";
  if (file.size() <= 8) kind = fmt::format("a file that is too short, at {} bytes", file.size());
  fail(ErrorCode::bad_file, "expected npy, npz or safetensors, got {}", kind);
}

// No arithmetic op accepts 8-bit or 16-bit integers, so only a saved nest or stream keeps them.
void widen_small_integers(ArrayFile& file) {
  const auto is_ours = [](const auto& entry) { return entry.first.starts_with("nestrnn."); };
  if (std::ranges::any_of(file.metadata, is_ours)) return;
  for (Tensor& array : std::views::values(file.arrays)) {
    if (is_small_integer(array.dtype())) array = cast(array, DType::int32);
  }
}

// Other tools choose the format by the extension.
void check_extension(const std::filesystem::path& path, FileFormat format) {
  constexpr std::array<std::string_view, 3> kExtensions{".npy", ".npz", ".safetensors"};
  std::string given = path.extension().string();
  std::ranges::transform(given, given.begin(), [](unsigned char x) { return std::tolower(x); });
  const std::string_view right = kExtensions.at(static_cast<size_t>(format));
  require(given == right || std::ranges::count(kExtensions, given) == 0,
          "the format is {}, so the name can't end in {}", right.substr(1), given);
}

ArrayFile on_host(ArrayFile file) {
  for (auto& [name, tensor] : file.arrays) {
    require(tensor.defined(), "{}: expected a tensor, got None", printable(name));
    tensor = value_of(tensor).to(Device::cpu()).contiguous();
  }
  return file;
}

}  // namespace

void internal::keep_prefix(Arrays& arrays, const std::string& prefix) {
  const auto is_skipped = [&](const auto& array) { return !array.first.starts_with(prefix); };
  if (!prefix.empty() && std::ranges::all_of(arrays, is_skipped)) {
    fail(ErrorCode::invalid_argument, "no name starts with the prefix '{}'; the file has {}",
         printable(prefix), list_names(std::views::keys(arrays)));
  }
  std::erase_if(arrays, is_skipped);
}

ArrayFile internal::read_array_file(const FileOrBytes& source, const ReadOptions& options) {
  const std::string name = source.name();
  return with_context(name, [&] {
    ArrayFile file = read_any(source, options);
    keep_prefix(file.arrays, options.prefix);
    widen_small_integers(file);
    log_message(LogLevel::debug, "{}: read {} arrays", name, file.arrays.size());
    return file;
  });
}

ArrayFile read_arrays(const std::filesystem::path& path, const ReadOptions& options) {
  return read_array_file({path}, options);
}

void write_arrays(const std::filesystem::path& path, const ArrayFile& file) {
  with_context(printable(path.string()), [&] {
    check_extension(path, file.format);
    require(file.metadata.empty() || file.format == FileFormat::safetensors,
            "only safetensors can hold metadata");
    require(file.arrays.size() == 1 || file.format != FileFormat::npy,
            "an npy file holds one array, not {}", file.arrays.size());
    const ArrayFile ready = on_host(file);
    OutputFile output(path);
    if (file.format == FileFormat::npy) {
      output.write(npy_header(ready.arrays.begin()->second));
      output.write(bytes_of(ready.arrays.begin()->second));
    } else if (file.format == FileFormat::npz) {
      write_npz(output, ready.arrays);
    } else {
      write_safetensors([&](std::string_view bytes) { output.write(bytes); }, ready);
    }
    output.commit();
  });
}

ArrayFile from_safetensors(std::string_view bytes, const ReadOptions& options) {
  InputBytes input(bytes);
  ReadBudget budget(options.limits);
  return with_context("safetensors", [&] {
    ArrayFile file = read_safetensors(input, options.prefix, budget);
    keep_prefix(file.arrays, options.prefix);
    widen_small_integers(file);
    return file;
  });
}

std::string to_safetensors(const ArrayFile& file) {
  std::string all;
  write_safetensors([&](std::string_view bytes) { all += bytes; }, on_host(file));
  return all;
}

}  // namespace nestrnn
