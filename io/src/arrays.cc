#include "nestrnn/io/arrays.h"

#include <algorithm>
#include <ranges>

#include "core/internal/check.h"
#include "core/internal/log.h"
#include "core/internal/trace.h"
#include "io/src/formats.h"
#include "io/src/names.h"

namespace nestrnn {

using namespace internal;

namespace {

// Says what a file is, where it is one of those that people bring by mistake.
[[noreturn]] void refuse(const std::filesystem::path& path, std::string_view start) {
  const auto fail_as = [](std::string_view what) {
    fail(ErrorCode::bad_file, "expected npy, npz or safetensors, got {}", what);
  };
  if (start.empty()) fail_as("an empty file");
  if (start.starts_with("version https://git-lfs")) {
    fail_as("a Git LFS pointer; fetch the content with `git lfs pull`");
  }
  if (start.starts_with('\x80')) fail_pickle();
  if (start.starts_with("\x89HDF")) {
    fail_as("an HDF5 file; save one Keras layer with np.savez(path, *layer.get_weights())");
  }
  if (start.starts_with('<')) fail_as("a web page; was the download refused?");
  if (start.starts_with("\x1f\x8b")) fail_as("a gzip file; unpack it first");
  if (path.extension() == ".onnx") fail(ErrorCode::unsupported, "ONNX models are not supported");
  if (start.size() <= 8)
    fail_as(fmt::format("a file that is too short, at {} bytes", start.size()));
  fail(ErrorCode::bad_file, "expected npy, npz or safetensors, got another kind of file");
}

ArrayFile read_any(const std::filesystem::path& path, const ReadOptions& options) {
  InputFile file(path);
  const std::string start = file.read_text(std::min<int64_t>(file.size(), 32), "header");
  file.seek(0);
  Allowance allowance(options.max_bytes);
  if (start.starts_with(kNpyMagic))
    return {FileFormat::npy, {{"arr_0", read_npy(file, allowance)}}};
  if (start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06")) {
    return {FileFormat::npz, read_npz(path, file.size(), options.prefix, allowance)};
  }
  // A header's length has zeros in its high bytes, which text lacks.
  if (start.size() > 8 && start[8] == '{' && start[7] == 0)
    return read_safetensors(file, options.prefix, allowance);
  refuse(path, start);
}

ArrayFile on_host(ArrayFile file) {
  for (auto& [name, tensor] : file.arrays) {
    require(tensor.defined(), "{}: expected a tensor, got None", printable(name));
    tensor = value_of(tensor).to(Device::cpu()).contiguous();
  }
  return file;
}

}  // namespace

void internal::fail_pickle() {
  fail(ErrorCode::unsupported,
       "this is a Python pickle, as torch.save writes; save the state_dict with "
       "safetensors.torch.save_file instead");
}

ArrayFile read_arrays(const std::filesystem::path& path, const ReadOptions& options) {
  const std::string name = printable(path.string());
  return with_context(name, [&] {
    ArrayFile file = read_any(path, options);
    const auto is_skipped = [&](const auto& array) {
      return !array.first.starts_with(options.prefix);
    };
    if (!options.prefix.empty() && std::ranges::all_of(file.arrays, is_skipped)) {
      fail(ErrorCode::invalid_argument, "no name starts with the prefix '{}'; the file has {}",
           printable(options.prefix), list_names(std::views::keys(file.arrays)));
    }
    std::erase_if(file.arrays, is_skipped);
    log_message(LogLevel::debug, "{}: read {} arrays", name, file.arrays.size());
    return file;
  });
}

void write_arrays(const std::filesystem::path& path, const ArrayFile& file) {
  with_context(printable(path.string()), [&] {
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

ArrayFile from_safetensors(std::string_view bytes) {
  InputBytes input(bytes);
  Allowance allowance(ReadOptions().max_bytes);
  return with_context("safetensors", [&] { return read_safetensors(input, "", allowance); });
}

std::string to_safetensors(const ArrayFile& file) {
  std::string all;
  write_safetensors([&](std::string_view bytes) { all += bytes; }, on_host(file));
  return all;
}

}  // namespace nestrnn
