// What one core can do at best, with the instruction set that nestrnn uses.
#pragma once

#include <cstdint>

namespace nestrnn::bench {

/// Operations a microsecond, in multiply-adds on registers alone.
double peak_flops();

/// Bytes a microsecond, for a buffer of this size that is read to and fro, as weights are.
double read_rate(int64_t bytes);

}  // namespace nestrnn::bench
