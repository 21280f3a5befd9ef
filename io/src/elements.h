// From the bytes that a file holds to a tensor, and back.
#pragma once

#include <cstdint>
#include <string_view>

#include "io/src/file.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn::internal {

/// An element type that files have, with its names in NumPy and safetensors.
struct StoredType {
  std::string_view numpy;
  std::string_view safetensors;
  int64_t bytes;
  DType dtype;  // what it is read as
};

/// Null if there is none.
const StoredType* find_stored_type(std::string_view StoredType::* format, std::string_view name);
const StoredType& stored_type_of(DType dtype);

/// What the arrays of one file may still allocate.
class Allowance {
 public:
  explicit Allowance(int64_t bytes) : limit_(bytes), left_(bytes) {}

  void spend(int64_t bytes);

 private:
  int64_t limit_;
  int64_t left_;
};

/// Checks the size against `source` and `allowance` before it allocates.
Tensor read_elements(ByteSource& source, const StoredType& type, const Shape& shape,
                     bool big_endian, Allowance& allowance);

/// The memory of a contiguous tensor on the CPU.
std::string_view bytes_of(const Tensor& tensor);

}  // namespace nestrnn::internal
