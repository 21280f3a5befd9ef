// How ops take part in `value_and_grad`, `vectorized_map`, and the recording of a program.
//
// Each transform wraps the tensors that it follows. A wrapper has a dtype, shape and device but no
// memory. An op that meets one describes itself, and calls `trace`, which hands that description to
// the innermost transform. Rules are written in ops, so outer transforms see them in turn.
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

/// The part of a gradient that lies at some indices of one axis. The rest is zero.
struct Piece {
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

  /// The first input's gradient may go here, and not be returned. A loop that reads a sequence step
  /// by step then costs its steps, and not their square.
  std::vector<Piece>& pieces;

  const Tensor& gradient() const { return gradients[0]; }

  /// Whether anyone needs the gradient of this input.
  bool wants(size_t input) const { return slots[input] >= 0; }
};

/// What a batching rule is given: its inputs, some of them with the examples on a new axis 0.
struct Batch {
  Inputs in;
  std::vector<bool> batched;
  int64_t size;

  /// With that axis, even if it had none.
  Tensor all(size_t input) const;
  std::vector<Tensor> all() const;

  /// With axes of size 1 after the examples', so that they broadcast as one example's do, and have
  /// at least `rank` axes of their own.
  std::vector<Tensor> aligned(int rank = 0) const;
};

/// The tensors that a gradient rule reads. The tape lets the others go.
enum class Keeps : uint8_t { nothing, inputs, outputs, both };

struct Op {
  std::string_view name;

  /// The op itself, once more.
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
  /// Or else the same op, with the same bits, in ops that are primitives.
  std::function<Results(Inputs)> expand{};
};

/// Gives `op` the batching rule of one that treats leading axes alike, and broadcasts them.
Op broadcasting(Op op);

/// At least one input is traced.
Results trace(const Op& op, Inputs in);
inline Tensor trace_one(const Op& op, std::initializer_list<Tensor> in) { return trace(op, in)[0]; }

inline bool any_traced(Inputs tensors) { return std::ranges::any_of(tensors, is_traced); }

/// Whether it stands for the many examples of a `vectorized_map`.
bool is_batched(const Tensor& tensor);

/// Whether it stands for a value of a program that is being recorded, and so has no elements yet.
bool is_recorded(const Tensor& tensor);
inline bool any_recorded(Inputs tensors) { return std::ranges::any_of(tensors, is_recorded); }

/// Thrown where a function can't be recorded, as when it reads a recorded value on the host. It is
/// no Error, since the function may well run eagerly.
struct Unrecordable : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Its memory, with no wrappers: an axis for the examples of each map, and then its own.
Tensor all_examples(const Tensor& tensor);

/// The plain tensor that holds its value. Throws if it is batched or recorded.
const Tensor& value_of(const Tensor& tensor);

/// Their sum, in which None counts as zero. It is None if both are.
Tensor add_defined(const Tensor& a, const Tensor& b);

/// Whether a bool tensor holds a true anywhere, in any example. It waits for the device.
bool any_true(const Tensor& flags);

/// One call of `value_and_grad` or `vectorized_map`, or one recording. One thread at a time.
class Transform : public std::enable_shared_from_this<Transform> {
 public:
  struct Tracer {
    std::shared_ptr<Transform> transform;
    Tensor value;
    int64_t slot;  // the transform's own
  };

  Transform();
  virtual ~Transform() = default;

  /// A transform that began later is further in.
  int64_t level() const { return level_; }

  /// Null unless this very transform is the tensor's outermost wrapper.
  const Tracer* own(const Tensor& tensor) const;

  virtual Results apply(const Op& op, Inputs in) = 0;
  virtual bool batches() const = 0;
  virtual bool records() const { return false; }

  /// Its function has returned, or thrown.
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
/// parameter: None for one that is None, or is not of floats.
Results differentiate(const std::function<Tensor(Inputs)>& function, Inputs parameters);

/// Whether this very tensor was given as a parameter to a `differentiate` that this thread is in.
bool is_being_differentiated(const Tensor& tensor);

/// Whether this thread is inside a `differentiate` or a `vectorize`, so that whatever a function
/// has captured may be traced.
bool is_transforming();

/// Counts towards `is_transforming` while it lives.
class Transforming {
 public:
  Transforming();
  ~Transforming();
  Transforming(const Transforming&) = delete;
  Transforming& operator=(const Transforming&) = delete;
};

/// Runs `function` once, for `size` examples. An input with that many rows has a row for each; one
/// with a single row has it for all. Each result gets a row for each. `is_part` says that the
/// caller has more examples than these.
Results vectorize(const std::function<Results(Inputs)>& function, Inputs in, int64_t size,
                  bool may_loop, bool is_part = false);

/// x for each example of the map that follows `index`, on a new axis 0, as a value that is the same
/// for all of them.
Tensor across_examples(const Tensor& index, const Tensor& x);

}  // namespace nestrnn::internal
