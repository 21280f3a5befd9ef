// How ops take part in `value_and_grad`, `vectorized_map`, and the recording of a program.
//
// Each transform wraps the tensors that it follows. A wrapper has a dtype, shape and device but no
// memory. An op that meets one describes itself, and calls `trace`, which hands that description to
// the innermost transform. Gradient and batching rules are themselves written with ops, so outer
// transforms can trace them too.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string_view>
#include <vector>

#include "core/internal/primitives.h"
#include "core/internal/tensor_access.h"
#include "nestrnn/core/spec.h"

namespace nestrnn::internal {

using Inputs = std::span<const Tensor>;

/// One tensor, or several.
struct Results : std::vector<Tensor> {
  using std::vector<Tensor>::vector;
  Results(std::vector<Tensor> tensors) : std::vector<Tensor>(std::move(tensors)) {}
  Results(const Tensor& tensor) : std::vector<Tensor>{tensor} {}
};

/// A sparse gradient, like TensorFlow's IndexedSlices: `values` at `indices` along one axis, and
/// zero elsewhere.
struct SparseGradient {
  int axis;
  Tensor indices;
  Tensor values;  // shaped as gather gives them
};

/// What a gradient rule is given.
struct Backward {
  Inputs in;  // if the op keeps them
  Inputs out;
  Inputs gradients;  // of each output
  std::span<const int64_t> slots;

  /// A rule may append the first input's gradient here instead of returning it. A loop that reads a
  /// sequence step by step then has linear cost rather than quadratic.
  std::vector<SparseGradient>& sparse_gradients;

  const Tensor& gradient() const { return gradients[0]; }

  /// Whether anyone needs the gradient of this input.
  bool wants(size_t input) const { return slots[input] >= 0; }
};

/// What a batching rule is given: its inputs, some of them with the examples on a new axis 0.
struct Batch {
  Inputs in;
  std::vector<bool> batched;
  int64_t size;

  /// The input with the batch axis, broadcast to it if the input is unbatched.
  Tensor all(size_t input) const;
  std::vector<Tensor> all() const;

  /// The inputs, with axes of size 1 inserted after the batch axis, so that they broadcast as a
  /// single example's inputs do. Each batched input gets at least `rank` axes after the batch axis.
  std::vector<Tensor> aligned(int rank = 0) const;
};

/// The tensors that a gradient rule reads. The tape frees the others.
enum class Keeps : uint8_t { nothing, inputs, outputs, both };

struct Op {
  std::string_view name;

  /// Runs the op on other inputs, such as the unwrapped ones.
  std::function<Results(Inputs)> run;

  /// A gradient for each input that is wanted, which the tape sums over any axes that were
  /// broadcast. Empty if the op has none.
  std::function<Results(const Backward&)> gradient{};
  Keeps keeps = Keeps::nothing;

  /// Results with the examples on axis 0. Empty if the op must take them one by one.
  std::function<Results(const Batch&)> batch{};

  /// Gradients stop here, with no error.
  bool is_constant = false;
  /// For recording: the primitive that the op is, and the spec of its one result.
  Primitive primitive{};
  TensorSpec result{};
  /// For an op that is not a primitive: a bit-identical decomposition into primitives.
  std::function<Results(Inputs)> expand{};
};

/// Gives `op` the batching rule for ops that broadcast over their leading axes.
Op broadcasting(Op op);

/// Hands `op` to the innermost transform of its inputs, at least one of which is traced.
Results trace(const Op& op, Inputs in);
inline Tensor trace_one(const Op& op, std::initializer_list<Tensor> in) { return trace(op, in)[0]; }

inline bool any_traced(Inputs tensors) { return std::ranges::any_of(tensors, is_traced); }

/// Whether the tensor stands for all the examples of a `vectorized_map`.
bool is_batched(const Tensor& tensor);

/// Whether the tensor stands for a value of a program that is being recorded, and so has no
/// elements yet.
bool is_recorded(const Tensor& tensor);
inline bool any_recorded(Inputs tensors) { return std::ranges::any_of(tensors, is_recorded); }

/// Thrown where a function can't be recorded, as when it reads a recorded value on the host. It is
/// not an Error, since the function may well run eagerly.
struct Unrecordable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The underlying tensor, with no wrappers: one batch axis for each enclosing `vectorized_map`, and
/// then the tensor's own axes.
Tensor all_examples(const Tensor& tensor);

/// The plain tensor that holds the value of `tensor`. Throws if `tensor` is batched or recorded.
const Tensor& value_of(const Tensor& tensor);

/// a + b, in which None counts as zero. It is None if both are.
Tensor add_defined(const Tensor& a, const Tensor& b);

/// Whether a bool tensor holds a true anywhere, in any example. It waits for the device.
bool any_true(const Tensor& flags);

/// One call of `value_and_grad` or `vectorized_map`, or one recording. Not thread-safe.
class Transform : public std::enable_shared_from_this<Transform> {
 public:
  struct Tracer {
    std::shared_ptr<Transform> transform;
    Tensor value;
    int64_t slot;  // an index whose meaning is up to the transform
  };

  Transform();
  virtual ~Transform() = default;

  /// A transform that began later is nested deeper, and has a higher level.
  int64_t level() const { return level_; }

  /// The tensor's tracer, or null unless this transform is the tensor's outermost wrapper.
  const Tracer* own(const Tensor& tensor) const;

  virtual Results apply(const Op& op, Inputs in) = 0;
  virtual bool batches() const = 0;
  virtual bool records() const { return false; }

  /// Called when the transformed function has returned or thrown.
  virtual void end() { ended_ = true; }
  bool has_ended() const { return ended_; }

 protected:
  Tensor wrap(const Tensor& value, const Shape& shape, int64_t slot);

 private:
  int64_t level_;
  bool ended_ = false;
};

/// Ends a transform on leaving the scope.
class Ending {
 public:
  explicit Ending(Transform& transform) : transform_(transform) {}
  ~Ending() { transform_.end(); }
  Ending(const Ending&) = delete;
  Ending& operator=(const Ending&) = delete;

 private:
  Transform& transform_;
};

/// The value of `function(parameters)`, which is a scalar, and then its gradient for each
/// parameter: None for one that is None, or is not floating-point.
Results differentiate(const std::function<Tensor(Inputs)>& function, Inputs parameters);

/// Whether this very tensor was given as a parameter to a `differentiate` that is running on this
/// thread.
bool is_being_differentiated(const Tensor& tensor);

/// Whether this thread is inside a `differentiate` or a `vectorize`, so that whatever a function
/// has captured may be traced.
bool is_transforming();

/// Counts towards `is_transforming` while it lives.
class TransformScope {
 public:
  TransformScope();
  ~TransformScope();
  TransformScope(const TransformScope&) = delete;
  TransformScope& operator=(const TransformScope&) = delete;
};

/// Runs `function` once, for `size` examples. An input with `size` rows has a row for each example,
/// and an input with one row shares it among all. Each result has `size` rows. `is_part` means that
/// these are only some of the caller's examples.
Results vectorize(const std::function<Results(Inputs)>& function, Inputs in, int64_t size,
                  bool may_loop, bool is_part = false);

/// Stacks x over the examples of the `vectorized_map` that `index` belongs to, on a new axis 0. The
/// result is unbatched: every example sees all of it.
Tensor across_examples(const Tensor& index, const Tensor& x);

}  // namespace nestrnn::internal
