#include "core/internal/backend.h"
#include "core/internal/fourier.h"
#include "core/internal/trace.h"
#include "core/src/ops/rules.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal {
namespace {

// x, truncated or padded with zeros to `size` along `axis`.
Tensor resized(const Tensor& x, int axis, int64_t size) {
  if (x.shape(axis) >= size) return slice(x, axis, 0, size);
  Shape rest = x.shape();
  rest[axis] = size - x.shape(axis);
  return concat({x, zeros(rest, x.dtype(), x.device())}, axis);
}

// The transform is linear, and its adjoint is the transform in the opposite direction, scaled.
Tensor dft_gradient(const Tensor& gradient, const Shape& x, const primitive::Dft& op) {
  const auto length = static_cast<double>(op.length);
  const bool is_irfft = op.is_inverse && op.is_onesided;
  Tensor result = dft(gradient, {op.axis, op.length, !op.is_inverse, is_irfft}) *
                  (op.is_inverse ? 1 / length : length);
  if (is_irfft) {  // most bins stand for their mirror images too
    Shape along{result.shape(op.axis)};
    while (along.rank() < x.rank() - op.axis) along.push_back(1);
    const Tensor bins = reshape(arange(along[0], DType::int64, result.device()), along);
    result = where(equal(mod(bins * 2, op.length), 0), result, result * 2);
  }
  return resized(slice(result, x.rank() - 1, 0, x[-1]), op.axis, x[op.axis]);
}

}  // namespace

Shape dft_shape(const Shape& x, const primitive::Dft& options) {
  Shape shape = x;
  shape[options.axis] =
      options.is_onesided && !options.is_inverse ? options.length / 2 + 1 : options.length;
  shape[-1] = options.is_onesided && options.is_inverse ? 1 : 2;
  return shape;
}

Tensor dft(const Tensor& x, const primitive::Dft& options) {
  check_input("dft", x, AllowedTypes::floats);
  require(x.rank() >= 2 && (x.shape(-1) == 1 || x.shape(-1) == 2),
          "dft: expected a last axis of 1 for a real signal or 2 for a complex one, got {}", x);
  primitive::Dft op = options;
  op.axis = check_axis("dft", x, options.axis);
  require(op.axis < x.rank() - 1, "dft: axis {} of {} holds the real and imaginary parts",
          options.axis, x);
  require(op.length > 0, "dft: expected a positive length, got {}", op.length);
  if (op.length > kMaxDftLength)
    fail(ErrorCode::limit_exceeded, "dft: a length of {} is over {}", op.length, kMaxDftLength);

  const Shape shape = dft_shape(x.shape(), op);
  if (x.size() == 0) return zeros(shape, x.dtype(), x.device());
  if (is_traced(x)) [[unlikely]] {
    primitive::Dft batched = op;
    ++batched.axis;
    return trace_one(
        {
            .name = "dft",
            .run = [=](Inputs in) { return dft(in[0], op); },
            .gradient = [=, from = x.shape()](
                            const Backward& b) { return dft_gradient(b.gradient(), from, op); },
            .batch = [=](const Batch& b) { return dft(b.in[0], batched); },
            .primitive = op,
            .result = TensorSpec(shape, x.dtype()),
        },
        {x});
  }
  Tensor out = Tensor::empty(shape, x.dtype(), x.device());
  if (!x.device().is_cpu()) {
    const auto as_tile = [&](const Tensor& signal) {  // [outer, size, inner, parts, 1 lane]
      const auto [outer, size, rest] = split_at(signal.shape(), op.axis);
      return reshape(signal, {outer, size, rest / signal.shape(-1), signal.shape(-1), 1});
    };
    cuda_backend(x.device().index())
        .dft(as_tile(x.contiguous()), {1, op.length, op.is_inverse, op.is_onesided}, as_tile(out));
    return out;
  }
  const auto kernel = DftKernel::make(x.dtype(), x.shape(), op, 1);
  const Tensor scratch = Tensor::empty({kernel->scratch_bytes()}, DType::uint8);
  kernel->run(raw(x.contiguous()), raw(out), raw(scratch));
  return out;
}

}  // namespace nestrnn::internal
