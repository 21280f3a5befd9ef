#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "core/internal/dispatch.h"
#include "cuda/src/kernels/elementwise.h"
#include "cuda/src/kernels/threads.cuh"

namespace nestrnn::internal::cuda {
namespace {

// Where one element of the result lies in each operand.
template <size_t N>
class ElementOffsets {
 public:
  __device__ ElementOffsets(const Operands<N>& operands, int64_t index) : operands_(operands) {
    const Walk<N>& walk = operands.walk;
    for (int axis = 0; axis < walk.rank; ++axis) {
      // The last axis needs no division, so a contiguous walk has none.
      const int64_t rest = axis + 1 < walk.rank ? index / walk.sizes[axis] : 0;
      const int64_t along = index - rest * walk.sizes[axis];
      for (size_t i = 0; i < N; ++i) offsets_[i] += along * walk.strides[i][axis];
      index = rest;
    }
  }

  __device__ int64_t offset(size_t i) const { return offsets_[i]; }

  template <class T>
  __device__ T read(size_t i) const {
    return static_cast<const T*>(operands_.data[i])[offsets_[i]];
  }

 private:
  const Operands<N>& operands_;
  int64_t offsets_[N] = {};
};

template <class T>
__device__ void write(void* out, int64_t at, T value) {
  static_cast<T*>(out)[at] = value;
}

template <class From>
__device__ void write_as(DType dtype, void* out, int64_t at, From x) {
  switch (dtype) {
    case DType::float32: return write(out, at, convert<float>(x));
    case DType::float64: return write(out, at, convert<double>(x));
    case DType::float16: return write(out, at, __float2half_rn(convert<float>(x)));
    case DType::bfloat16: return write(out, at, __float2bfloat16_rn(convert<float>(x)));
    case DType::int32: return write(out, at, convert<int32_t>(x));
    case DType::int64: return write(out, at, convert<int64_t>(x));
    case DType::uint8: return write(out, at, convert<uint8_t>(x));
    case DType::int8: return write(out, at, convert<int8_t>(x));
    case DType::int16: return write(out, at, convert<int16_t>(x));
    case DType::boolean: return write(out, at, convert<bool>(x));
  }
}

__global__ void cast_elements(const __grid_constant__ CopyArgs args) {
  for_each_index(args.tensors.count, [&](int64_t i) {
    const ElementOffsets<2> element(args.tensors, i);
    const auto put = [&](auto x) { write_as(args.to_dtype, args.to, element.offset(1), x); };
    switch (args.from_dtype) {
      case DType::float32: return put(element.read<float>(0));
      case DType::float64: return put(element.read<double>(0));
      case DType::float16: return put(__half2float(element.read<__half>(0)));
      case DType::bfloat16: return put(__bfloat162float(element.read<__nv_bfloat16>(0)));
      case DType::int32: return put(element.read<int32_t>(0));
      case DType::int64: return put(element.read<int64_t>(0));
      case DType::uint8: return put(static_cast<int32_t>(element.read<uint8_t>(0)));
      case DType::int8: return put(static_cast<int32_t>(element.read<int8_t>(0)));
      case DType::int16: return put(static_cast<int32_t>(element.read<int16_t>(0)));
      case DType::boolean: return put(element.read<bool>(0));
    }
  });
}

template <class Bits>
__global__ void copy_elements(const __grid_constant__ CopyArgs args) {
  for_each_index(args.tensors.count, [&](int64_t i) {
    const ElementOffsets<2> element(args.tensors, i);
    write(args.to, element.offset(1), element.read<Bits>(0));
  });
}

template <class Bits>
__global__ void fill_elements(const __grid_constant__ FillArgs args) {
  for_each_index(args.count, [&](int64_t i) { write(args.out, i, static_cast<Bits>(args.bits)); });
}

template <class T>
__global__ void unary_elements(const __grid_constant__ UnaryArgs args) {
  for_each_index(args.in.count, [&](int64_t i) {
    write(args.out, i, apply(args.function, ElementOffsets<1>(args.in, i).read<T>(0)));
  });
}

template <class T>
__global__ void binary_elements(const __grid_constant__ BinaryArgs args) {
  for_each_index(args.in.count, [&](int64_t i) {
    const ElementOffsets<2> element(args.in, i);
    const T a = element.read<T>(0);
    const T b = element.read<T>(1);
    if (is_comparison(args.op)) return write(args.out, i, compare(args.op, a, b));
    write(args.out, i, combine(args.op, a, b));
  });
}

template <class Bits>
__global__ void select_elements(const __grid_constant__ SelectArgs args) {
  for_each_index(args.in.count, [&](int64_t i) {
    const ElementOffsets<3> element(args.in, i);
    write(args.out, i, element.read<bool>(0) ? element.read<Bits>(1) : element.read<Bits>(2));
  });
}

}  // namespace

Kernel<CopyArgs> copy_kernel(DType from, DType to) {
  if (from != to) return cast_elements;
  return visit_bits(to, []<class Bits>(Bits) -> Kernel<CopyArgs> { return copy_elements<Bits>; });
}

Kernel<FillArgs> fill_kernel(DType dtype) {
  return visit_bits(dtype,
                    []<class Bits>(Bits) -> Kernel<FillArgs> { return fill_elements<Bits>; });
}

Kernel<UnaryArgs> unary_kernel(DType dtype) {
  return visit_number(dtype, []<class T>(T) -> Kernel<UnaryArgs> { return unary_elements<T>; });
}

Kernel<BinaryArgs> binary_kernel(DType dtype) {
  return visit_element(dtype, []<class T>(T) -> Kernel<BinaryArgs> { return binary_elements<T>; });
}

Kernel<SelectArgs> select_kernel(DType dtype) {
  return visit_bits(dtype,
                    []<class Bits>(Bits) -> Kernel<SelectArgs> { return select_elements<Bits>; });
}

}  // namespace nestrnn::internal::cuda
