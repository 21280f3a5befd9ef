// Shared with the back end, which must agree with the configuration that the program writes.
#pragma once

#include "nestrnn/core/dtype.h"

namespace nestrnn::cli {

/// Triton's own state for a sequence, which holds the number of its stream. The sequence's id would
/// not do: Triton starts a new sequence under an id while the old one's requests still wait.
inline constexpr auto kTritonStateInput = "nestrnn_stream";
inline constexpr auto kTritonStateOutput = "nestrnn_stream_out";

/// Triton's datatype for a dtype. float16 and bfloat16 have no C++ type, and are sent as float32.
inline const char* triton_type_of(DType dtype) {
  switch (dtype) {
    case DType::float64: return "FP64";
    case DType::int32: return "INT32";
    case DType::int64: return "INT64";
    case DType::boolean: return "BOOL";
    case DType::uint8: return "UINT8";
    case DType::int8: return "INT8";
    case DType::int16: return "INT16";
    default: return "FP32";
  }
}

}  // namespace nestrnn::cli
