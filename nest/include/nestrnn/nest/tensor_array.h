#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "nestrnn/core/spec.h"
#include "nestrnn/nest/nest.h"

namespace nestrnn {

/// Options for a TensorArray.
struct TensorArrayOptions {
  /// Whether a write past the end makes the array longer.
  bool dynamic_size = false;

  /// Specs that each element must fit. If all their sizes are known, the array can be read before
  /// any write.
  std::optional<Nest<TensorSpec>> element_spec{};

  /// The device of the zeros that are read before any write.
  Device device{};
};

/// An array for a loop to fill, of nests with the same structure, dtypes and shapes. An unwritten
/// element reads as zeros. Unlike TensorFlow's, it changes in place, and an element may be written
/// twice. Threads may share it only if none writes.
class TensorArray {
 public:
  /// An array of `size` unwritten elements.
  explicit TensorArray(int64_t size, TensorArrayOptions options = {});

  /// An array of the rows of a nest of [N, ...].
  static TensorArray unstack(const Nest<Tensor>& values);

  /// The number of elements, written or not.
  int64_t size() const { return std::ssize(elements_); }

  /// Sets an element. Throws if `index` is out of range, or `value` doesn't match the others.
  void write(int64_t index, const Nest<Tensor>& value);
  /// An element, or zeros if it is unwritten. Throws if `index` is out of range.
  Nest<Tensor> read(int64_t index) const;

  /// All the elements, stacked into a nest of [size, ...].
  Nest<Tensor> stack() const;

 private:
  Nest<Tensor> zeros() const;

  TensorArrayOptions options_;
  std::vector<std::optional<Nest<Tensor>>> elements_;
  std::optional<Nest<Tensor>> first_written_;
};

}  // namespace nestrnn
