#include "support/common.h"

#include <cmath>
#include <set>

#include <hwy/targets.h>

namespace nestrnn::test {
namespace {

Verdict leaf_near(const Tensor& got, const Tensor& want, double tolerance) {
  const auto differ = [&] {
    return ::testing::AssertionFailure() << "expected " << want << ", got " << got;
  };
  if (!got.defined() || !want.defined()) {
    return got.defined() == want.defined() ? ::testing::AssertionSuccess() : differ();
  }
  if (spec_of(got) != spec_of(want)) return differ();
  const auto values = [](const Tensor& x, DType dtype) { return cast(x.to(Device::cpu()), dtype); };
  if (!is_floating(want.dtype())) {
    const bool equal = values(got, DType::int64).to_vector<int64_t>() ==
                       values(want, DType::int64).to_vector<int64_t>();
    return equal ? ::testing::AssertionSuccess() : differ();
  }
  const std::vector<double> a = values(got, DType::float64).to_vector<double>();
  const std::vector<double> b = values(want, DType::float64).to_vector<double>();
  for (size_t i = 0; i < a.size(); ++i) {
    const bool close =
        std::isfinite(b[i]) && std::abs(a[i] - b[i]) <= tolerance * (1 + std::abs(b[i]));
    if (close || a[i] == b[i] || (std::isnan(a[i]) && std::isnan(b[i]))) continue;
    return differ() << "; element " << i << " is " << a[i] << " for " << b[i];
  }
  return ::testing::AssertionSuccess();
}

void restrict_targets(int64_t targets) {
  hwy::SetSupportedTargetsForTest(targets);
  hwy::GetChosenTarget().Update(hwy::SupportedTargets());
}

}  // namespace

Verdict near(const Tensors& got, const Tensors& want, double tolerance) {
  if (got.structure() != want.structure()) {
    return ::testing::AssertionFailure()
           << "expected " << want.structure() << ", got " << got.structure();
  }
  for (size_t i = 0; i < want.leaves().size(); ++i) {
    Verdict verdict = leaf_near(got.leaves()[i], want.leaves()[i], tolerance);
    if (!verdict) return verdict << " at nest" << to_string(want.structure().path_of(i));
  }
  return ::testing::AssertionSuccess();
}

Verdict same(const Tensors& got, const Tensors& want) { return near(got, want, 0); }

Verdict near(const RnnResult& got, const RnnResult& want, double tolerance) {
  return near(tuple(got.outputs, got.state), tuple(want.outputs, want.state), tolerance);
}

Verdict same(const RnnResult& got, const RnnResult& want) { return near(got, want, 0); }

Verdict throws(const std::function<void()>& action, const std::string& text, ErrorCode code) {
  try {
    action();
  } catch (const Error& error) {
    const std::string message = error.what();
    if (error.code() == code && message.find(text) != std::string::npos &&
        message.find('\n') == std::string::npos) {
      return ::testing::AssertionSuccess();
    }
    return ::testing::AssertionFailure()
           << "it threw code " << static_cast<int>(error.code()) << ": " << message;
  }
  return ::testing::AssertionFailure() << "it threw nothing";
}

Tensor floats(std::initializer_list<float> values) { return Tensor::of(values); }

Tensor floats(std::initializer_list<float> values, const Shape& shape) {
  return Tensor::of(values, shape);
}

Tensor counting(const Shape& shape, DType dtype) {
  return reshape(arange(shape.elements(), dtype), shape);
}

Tensors cast_floats(const Tensors& nest, DType dtype) {
  return map_structure(
      [&](const Tensor& x) { return x.defined() && is_floating(x.dtype()) ? cast(x, dtype) : x; },
      nest);
}

Tensors moved_to(const Tensors& nest, Device device) {
  return map_structure([&](const Tensor& x) { return x.defined() ? x.to(device) : x; }, nest);
}

void for_each_instruction_set(const std::function<void()>& action) {
  std::set<std::string> seen;
  // From all targets down to none but the baseline; those that we don't build repeat a name.
  for (int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    restrict_targets(targets);
    if (!seen.insert(instruction_set()).second) continue;
    SCOPED_TRACE(instruction_set());
    action();
  }
  restrict_targets(0);
}

}  // namespace nestrnn::test
