#include <optional>

#include "core/internal/budgets.h"
#include "core/internal/row_ops.h"
#include "core/internal/tensor_access.h"
#include "core/src/cpu/cpu_backend.h"
#include "core/src/cpu/filter.h"
#include "core/src/cpu/float64.h"
#include "core/src/cpu/packed_matrix.h"
#include "nestrnn/core/layout.h"

namespace nestrnn::internal {
namespace {

// Up to this many rows of a, a row-major b is read in place: packing would cost more than it saves.
constexpr int64_t kMaxUnpackedRows = 48;

void multiply(const GemmKernel& kernel, int64_t rows, Rows<const float> a, const Tensor& b,
              Rows<float> out) {
  const int64_t columns = b.shape(1);
  const bool in_place = b.strides()[1] == 1 && rows <= kMaxUnpackedRows;
  const Panels whole{raw<float>(b), b.shape(0), in_place ? columns / kernel.panel_width : 0,
                     kernel.panel_width, b.strides()[0]};
  kernel.multiply({rows, a, whole, {}, out});
  const int64_t done = whole.count * kernel.panel_width;
  if (done == columns) return;
  const PackedMatrix rest(kernel, transpose(slice(b, 1, done, columns)), {});
  for_row_blocks(rows, b.size(), [&](int64_t first, int64_t count) {
    rest.multiply_exact(count, a.from(first, 0), out.from(first, done));
  });
}

class CpuLinear final : public PackedLinear {
 public:
  CpuLinear(const Tensor& weight, const Tensor& bias, Precision precision)
      : matrix_(gemm_kernel(precision), weight, bias),
        inputs_(weight.shape(1)),
        outputs_(weight.shape(0)) {
    if (precision == Precision::float32) filter_.emplace(matrix_);
  }

  void keep_zeros() {
    if (filter_) filter_->bands.clear();
  }

  Tensor unpack() const override { return matrix_.unpack(); }

  const Filter* filter() const override { return filter_ ? &*filter_ : nullptr; }

  void run(const Tensor& x, const Tensor& y) const override {
    const int64_t rows = x.size() / inputs_;
    const Rows<const float> a{raw<float>(x), inputs_};
    const Rows<float> out{raw<float>(y), outputs_};
    if (filter_ && !filter_->bands.empty())
      return multiply_bands(matrix_, filter_->bands, rows, a, out);
    matrix_.multiply_exact(rows, a, out);
  }

 private:
  PackedMatrix matrix_;
  int64_t inputs_;
  int64_t outputs_;
  std::optional<Filter> filter_;
};

}  // namespace

void CpuBackend::matmul(const Tensor& a, const Tensor& b, const Tensor& out) const {
  if (out.dtype() == DType::float64) return float64_matmul(a, b, out);
  const GemmKernel kernel = gemm_kernel();
  const Tensor left = a.strides()[2] == 1 ? a : a.contiguous();
  for (int64_t i = 0; i < out.shape(0); ++i) {
    multiply(kernel, out.shape(1), {raw<float>(left) + i * left.strides()[0], left.strides()[1]},
             index_along(b, 0, i), {raw<float>(out) + i * out.strides()[0], out.shape(2)});
  }
}

std::unique_ptr<const PackedLinear> pack_like_matmul(const Tensor& weight) {
  auto packed = std::make_unique<CpuLinear>(weight, Tensor(), Precision::float32);
  packed->keep_zeros();
  return packed;
}

std::unique_ptr<const PackedLinear> CpuBackend::pack(const Tensor& weight, const Tensor& bias,
                                                     Precision precision) const {
  return std::make_unique<CpuLinear>(weight, bias, precision);
}

}  // namespace nestrnn::internal
