#include "audio.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <memory>

#include <fcntl.h>
#include <sndfile.h>

#include "nestrnn/core/layout.h"
#include "output.h"

namespace nestrnn::cli {
namespace {

namespace fs = std::filesystem;

struct Close {
  void operator()(SNDFILE* file) const { sf_close(file); }
};
using SoundFile = std::unique_ptr<SNDFILE, Close>;

[[noreturn]] void fail_to_write(const std::string& path, const std::string& reason) {
  throw Error(ErrorCode::io, fmt::format("{}: can't write it: {}", path, reason));
}

void encode(int descriptor, const std::string& path, const Recording& recording) {
  constexpr std::array kPcm{SF_FORMAT_PCM_U8, SF_FORMAT_PCM_16, SF_FORMAT_PCM_24, SF_FORMAT_PCM_32};
  const bool is_pcm = std::ranges::count(kPcm, recording.encoding) > 0;
  const Tensor samples = recording.samples.contiguous();
  if (is_pcm && std::ranges::any_of(samples.data<float>(), [](float x) { return std::isnan(x); }))
    fail_to_write(path, "the model gave NaN, which PCM can't hold");
  SF_INFO info{};
  info.samplerate = recording.sample_rate;
  info.channels = static_cast<int>(samples.shape(1));
  info.format = SF_FORMAT_RF64 | (is_pcm ? recording.encoding : SF_FORMAT_FLOAT);
  SoundFile file(sf_open_fd(descriptor, SFM_WRITE, &info, SF_TRUE));
  if (file == nullptr) fail_to_write(path, sf_strerror(nullptr));
  // So it is plain WAV unless it passes 4 GB.
  sf_command(file.get(), SFC_RF64_AUTO_DOWNGRADE, nullptr, SF_TRUE);
  sf_command(file.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);
  if (sf_writef_float(file.get(), samples.data<float>().data(), samples.shape(0)) !=
      samples.shape(0))
    fail_to_write(path, sf_strerror(file.get()));
  if (const int status = sf_close(file.release())) fail_to_write(path, sf_error_number(status));
}

}  // namespace

bool is_recording(const std::string& path) {
  constexpr std::array kEndings{".wav", ".flac", ".ogg", ".opus", ".mp3", ".aiff"};
  return std::ranges::count(kEndings, extension_of(path)) > 0;
}

Recording read_recording(const std::string& path, int64_t max_bytes) {
  SF_INFO info{};
  const SoundFile file(sf_open(path.c_str(), SFM_READ, &info));
  if (file == nullptr) throw Error(ErrorCode::bad_file, sf_strerror(nullptr));
  if (info.frames > max_bytes / static_cast<int64_t>(sizeof(float)) / info.channels) {
    throw Error(
        ErrorCode::limit_exceeded,
        fmt::format("its samples take more than the limit of {} bytes (max_bytes)", max_bytes));
  }
  Tensor samples = Tensor::empty({info.frames, info.channels}, DType::float32);
  const int64_t length =
      sf_readf_float(file.get(), samples.mutable_data<float>().data(), info.frames);
  if (sf_error(file.get()) != SF_ERR_NO_ERROR)
    throw Error(ErrorCode::bad_file, sf_strerror(file.get()));
  if (length == 0) throw Error(ErrorCode::bad_file, "it has no samples");
  return {slice(samples, 0, 0, length), info.samplerate, info.format & SF_FORMAT_SUBMASK};
}

void write_wav(const std::string& path, const Recording& recording) {
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  const fs::path temporary = target.parent_path() / fmt::format(".nestrnn-{}.tmp", ::getpid());
  write_uninterrupted([&] {
    const int descriptor = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0) fail_to_write(path, std::generic_category().message(errno));
    try {
      encode(descriptor, path, recording);
      fs::rename(temporary, target);
    } catch (...) {
      ::unlink(temporary.c_str());
      throw;
    }
  });
}

}  // namespace nestrnn::cli
