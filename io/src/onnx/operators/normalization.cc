// Softmax and the normalisations.
#include <array>

#include "io/src/onnx/node.h"
#include "io/src/onnx/operators/array_ops.h"
#include "nestrnn/core/ops.h"

namespace nestrnn::internal::onnx {
namespace {

Tensor hardmax(const Tensor& x, int axis) {
  if (x.size() == 0) return x;
  axis = checked_axis(axis, x.rank());
  const Tensor indices = along(arange(x.shape(axis), DType::int64, x.device()), axis, x.rank());
  return cast(equal(expand_dims(argmax(x, axis), axis), indices), x.dtype());
}

// If one element dominates, the other elements' sum would be rounded away in 1 + sum, so it is
// computed separately and passed to log1p.
Tensor exact_log_softmax(const Tensor& x, int axis) {
  if (x.size() == 0) return x;
  const ReduceOptions over{{axis}, true};
  const Tensor shifted = x - reduce_max(x, over);
  const Tensor powers = exp(shifted);
  const Tensor total = reduce_sum(powers, over);
  const Tensor others = reduce_sum(where(less(shifted, 0), powers, 0), over);
  return shifted - where(less(total, 1.5), log1p(others), log(total));
}

template <Tensor (*kFunction)(const Tensor&, int)>
NodeFunction along_axis(Node& node) {
  const bool flattens = node.opset() < 13;
  return [=, given = node.integer("axis", flattens ? 1 : -1)](Call& in) {
    const int axis = checked_axis(given, in[0].rank());
    return flattens ? reshape(kFunction(flatten_from(in[0], axis), -1), in[0].shape())
                    : kFunction(in[0], axis);
  };
}

Tensor mean_square(const Tensor& x, const Axes& axes) { return reduce_mean(x * x, {axes, true}); }

NodeFunction layer_normalization(Node& node) {
  node.accept("stash_type");  // the statistics are always at least float32
  return [given = node.integer("axis", -1), epsilon = node.real("epsilon", 1e-5F)](Call& in) {
    const Tensor& x = in[0];
    const int axis = checked_axis(given, x.rank());
    const Tensor rows = flatten_from(x, axis);
    if (in.wants(1) || in.wants(2)) {
      Shape shape = x.shape();
      std::fill(shape.begin() + axis, shape.end(), 1);
      const Tensor mean = reduce_mean(rows, {{-1}, true});
      const Tensor variance = mean_square(rows - mean, {-1});
      in.set(1, {cast(reshape(mean, shape), DType::float32)});
      in.set(2, {cast(reshape(1 / sqrt(variance + epsilon), shape), DType::float32)});
    }
    const Shape plain{x.shape(-1)};
    if (rows.is(x) && in[1].shape() == plain && (!in[2].defined() || in[2].shape() == plain))
      return layer_norm(x, {in[1], in[2], epsilon});
    const Tensor y = reshape(layer_norm(rows, {.epsilon = epsilon}), x.shape()) * in[1];
    return in[2].defined() ? y + in[2] : y;
  };
}

NodeFunction rms_normalization(Node& node) {
  node.accept("stash_type");
  return [given = node.integer("axis", -1), epsilon = node.real("epsilon", 1e-5F)](Call& in) {
    const Tensor& x = in[0];
    const Axes axes = axes_from(checked_axis(given, x.rank()), x.rank());
    return cast(x * (1 / sqrt(mean_square(x, axes) + epsilon)), in[1].dtype()) * in[1];
  };
}

// Applies the node's scale and bias (inputs 1 and 2, each [C]) to x [N, C, ...].
Tensor scaled_by_channel(const Tensor& x, const Call& in) {
  for (const size_t i : {1, 2}) {
    require(in[i].shape() == Shape{x.shape(1)}, "expected a scale and a bias of size {}, got {}",
            x.shape(1), in[i]);
  }
  return x * along(in[1], 1, x.rank()) + along(in[2], 1, x.rank());
}

NodeFunction instance_normalization(Node& node) {
  return [epsilon = node.real("epsilon", 1e-5F)](Call& in) {
    check_channels(in[0]);
    const Tensor rows = layer_norm(flatten_from(in[0], 2), {.epsilon = epsilon});
    return reshape(scaled_by_channel(rows, in), in[0].shape());
  };
}

NodeFunction group_normalization(Node& node) {
  node.accept("stash_type");
  return [groups = node.required<int64_t>("num_groups"), scales_groups = node.opset() < 21,
          epsilon = node.real("epsilon", 1e-5F)](Call& in) {
    const Tensor& x = in[0];
    check_channels(x);
    require(groups > 0 && x.shape(1) % groups == 0, "the channels of {} don't make {} groups", x,
            groups);
    const Tensor each = flatten_from(x, 1);
    const Tensor rows = layer_norm(reshape(each, {x.shape(0), groups, each.shape(1) / groups}),
                                   {.epsilon = epsilon});
    // Opset 18 has a scale for each group, but its exporters often wrote one for each channel.
    if (scales_groups && in[1].size() == groups)
      return reshape(scaled_by_channel(rows, in), x.shape());
    return scaled_by_channel(reshape(rows, x.shape()), in);
  };
}

struct Affine {
  Tensor multiplier;
  Tensor offset;
};

Affine batch_norm_affine(const Tensor& scale, const Tensor& bias, const Tensor& mean,
                         const Tensor& variance, float epsilon) {
  const Tensor multiplier = scale / sqrt(variance + epsilon);
  return {multiplier, bias - mean * multiplier};
}

// Normalises by the batch's own statistics. PyTorch exports a layer that keeps no running
// statistics this way.
Tensor batch_norm_training(const Call& in, float epsilon, float momentum) {
  const Tensor& x = in[0];
  check_channels(x);
  const Axes others = axes_from(2, x.rank()).with_axis(0, 0);
  const Tensor mean = reduce_mean(x, {others, true});
  const Tensor variance = mean_square(x - mean, others);
  for (size_t i = 1; const Tensor& own : {mean, variance}) {
    if (in.wants(i)) in.set(i, {in[i + 2] * momentum + reshape(own, {-1}) * (1 - momentum)});
    ++i;
  }
  return scaled_by_channel((x - mean) / sqrt(variance + epsilon), in);
}

NodeFunction batch_normalization(Node& node) {
  const float momentum = node.real("momentum", 0.9F);
  const float epsilon = node.real("epsilon", 1e-5F);
  if (node.flag("training_mode"))
    return [=](Call& in) { return batch_norm_training(in, epsilon, momentum); };
  if (node.output_count() > 1)
    fail(ErrorCode::unsupported, "its outputs for training are not supported");
  std::optional<Affine> known;
  if (node.knows({1, 2, 3, 4})) {
    const auto at = [&](size_t i) { return node.constant(i).to(node.device()); };
    known = batch_norm_affine(at(1), at(2), at(3), at(4), epsilon);
  }
  return [=, is_spatial = node.flag("spatial", true)](Call& in) {
    const Affine affine = known ? *known : batch_norm_affine(in[1], in[2], in[3], in[4], epsilon);
    if (!is_spatial) return in[0] * affine.multiplier + affine.offset;
    const Shape channels{in[0].rank() > 1 ? in[0].shape(1) : 1};
    const auto by_channel = [&](const Tensor& x) {
      return along(reshape(x, channels), 1, in[0].rank());
    };
    return in[0] * by_channel(affine.multiplier) + by_channel(affine.offset);
  };
}

NodeFunction lp_normalization(Node& node) {
  const int64_t p = node.integer("p", 2);
  require(p == 1 || p == 2, "expected p to be 1 or 2, got {}", p);
  return [=, given = node.integer("axis", -1)](Call& in) {
    const Tensor& x = in[0];
    const ReduceOptions over{{checked_axis(given, x.rank())}, true};
    const Tensor norm = p == 1 ? reduce_sum(abs(x), over) : sqrt(reduce_sum(x * x, over));
    return where(equal(norm, 0), 0, x / norm);
  };
}

NodeFunction mean_variance_normalization(Node& node) {
  return [given = node.find<std::vector<int64_t>>("axes").value_or(std::vector<int64_t>{0, 2, 3}),
          epsilon = node.real("epsilon", 1e-9F)](Call& in) {
    Axes axes;
    for (const int64_t axis : given) axes.push_back(checked_axis(axis, in[0].rank()));
    const Tensor centred = in[0] - reduce_mean(in[0], {axes, true});
    return centred / (sqrt(mean_square(centred, axes)) + epsilon);
  };
}

// Local response normalisation.
NodeFunction lrn(Node& node) {
  const auto size = node.required<int64_t>("size");
  require(size > 0 && size <= 1 << 30, "size has the value {}", size);
  return [=, alpha = node.real("alpha", 1e-4F), beta = node.real("beta", 0.75F),
          bias = node.real("bias", 1)](Call& in) {
    const Tensor& x = in[0];
    check_channels(x);
    const WindowAxis window{.taps = size, .before = (size - 1) / 2, .outputs = x.shape(1)};
    return x / pow(reduce_mean(unfold(x * x, 1, window, 0), {{2}}) * alpha + bias, beta);
  };
}

constexpr auto kOperators = std::to_array<Operator>({
    {"BatchNormalization", batch_normalization, 5, 0, 5},
    {"GroupNormalization", group_normalization, 3},
    {"Hardmax", along_axis<hardmax>},
    {"InstanceNormalization", instance_normalization, 3},
    {"LayerNormalization", layer_normalization, 2, 1, 3},
    {"LogSoftmax", along_axis<exact_log_softmax>},
    {"LpNormalization", lp_normalization},
    {"LRN", lrn},
    {"MeanVarianceNormalization", mean_variance_normalization},
    {"RMSNormalization", rms_normalization, 2},
    {"Softmax", along_axis<softmax>},
});

}  // namespace

std::span<const Operator> normalization_operators() { return kOperators; }

}  // namespace nestrnn::internal::onnx
