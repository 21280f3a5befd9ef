// Recordings, through libsndfile.
#pragma once

#include <cstdint>
#include <string>

#include "nestrnn/core/tensor.h"

namespace nestrnn::cli {

struct Recording {
  Tensor samples;  // float32 [length, channels], with full scale at 1
  int sample_rate = 0;
  int encoding = 0;  // as libsndfile numbers it
};

/// By the name's ending.
bool is_recording(const std::string& path);

Recording read_recording(const std::string& path, int64_t max_bytes);

/// In the recording's own encoding if that is PCM, and otherwise as floats. A failure leaves an
/// earlier file whole.
void write_wav(const std::string& path, const Recording& recording);

}  // namespace nestrnn::cli
