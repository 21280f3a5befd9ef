// Zero-copy exchange with Eigen. Opt in by including this header and linking Eigen3::Eigen.
#pragma once

#include <type_traits>

#include <Eigen/Core>

#include "nestrnn/core/layout.h"
#include "nestrnn/core/tensor.h"

namespace nestrnn {

namespace detail {
template <class T>
using EigenMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using EigenStride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;

/// The first element of a CPU matrix of this dtype, in any layout.
const void* matrix_start(const Tensor& matrix, DType dtype);
}  // namespace detail

/// A read-only map of a CPU tensor of rank 2, in any layout. The tensor must outlive the map.
template <Element T>
auto to_eigen(const Tensor& matrix) {
  const auto* start = static_cast<const T*>(detail::matrix_start(matrix, dtype_of<T>()));
  return Eigen::Map<const detail::EigenMatrix<T>, Eigen::Unaligned, detail::EigenStride>(
      start, matrix.shape(0), matrix.shape(1), {matrix.strides()[0], matrix.strides()[1]});
}

/// A tensor [rows, columns] that borrows a dense Eigen matrix or array of either storage order.
/// The matrix must outlive the tensor, and keep its size.
template <class Matrix>
  requires std::is_base_of_v<Eigen::PlainObjectBase<std::remove_const_t<Matrix>>, Matrix>
Tensor from_eigen(Matrix& matrix) {
  if (Matrix::IsRowMajor) return Tensor::borrow(matrix.data(), {matrix.rows(), matrix.cols()});
  return transpose(Tensor::borrow(matrix.data(), {matrix.cols(), matrix.rows()}));
}

}  // namespace nestrnn
