#include "training_rows.h"

#include "data.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/rnn/training.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

Tensor take_target(Arrays& arrays, const Tensor& input, int64_t width) {
  Tensor target = take(arrays, "target");
  const Shape classes{input.shape(0), input.shape(1)};
  const Shape values = classes.with_axis(2, width);
  if (target.defined() && is_integer(target.dtype()) && target.shape() == classes) return target;
  if (target.defined() && is_floating(target.dtype()) && target.shape() == values)
    return cast(target, DType::float32);
  refuse(fmt::format("target: expected floats {} like the output, or integer classes {}, got {}",
                     to_string(values), to_string(classes),
                     target.defined() ? brief(target) : "no such array"));
}

// Checks lengths and classes up front, so that training can't fail on them halfway.
void check_steps(const TrainingRows& all, int64_t classes) {
  const Tensor blank = zeros({all.input.shape(0), all.input.shape(1)});
  mean_squared_error(blank, blank, {all.lengths});  // which validates the lengths
  if (!all.has_classes() || blank.size() == 0) return;
  const Tensor counted =
      less(expand_dims(arange(blank.shape(0)), 1), cast(all.lengths, DType::int64));
  const Tensor ids = cast(where(counted, all.target, 0), DType::int64);
  for (const int64_t id : {reduce_min(ids).item<int64_t>(), reduce_max(ids).item<int64_t>()}) {
    if (id < 0 || id >= classes)
      refuse(fmt::format("target: expected classes from 0 to {}, got {}", classes - 1, id));
  }
}

}  // namespace

TrainingRows TrainingRows::read(const JobArguments& arguments, const Model& model) {
  Arrays arrays = read_arrays(arguments.input_path, {.limits = arguments.load.limits}).arrays;
  return about(arguments.input_path, [&] {
    const int64_t width = model.cell().spec().output.leaf().shape()[1];
    TrainingRows all{take_input(arrays, model, arguments.batch_major), {}, take(arrays, "lengths")};
    all.target = take_target(arrays, all.input, width);
    refuse_unused(arrays, "input, target, lengths");
    if (arguments.batch_major)
      all = {to_time_major(all.input), to_time_major(all.target), all.lengths};
    if (!all.lengths.defined())
      all.lengths = full({all.input.shape(1)}, all.input.shape(0), DType::int64);
    check_steps(all, width);
    return TrainingRows{all.input.contiguous(), all.target.contiguous(),
                        cast(all.lengths, DType::int64)};
  });
}

int64_t TrainingRows::counted_steps() const { return reduce_sum(lengths).item<int64_t>(); }

TrainingRows TrainingRows::gather_rows(std::span<const int64_t> chosen, Device device) const {
  const Tensor indices = Tensor::of(chosen, {std::ssize(chosen)});
  const Tensor their_lengths = gather(lengths, indices);
  const auto longest = reduce_max(their_lengths).item<int64_t>();
  const auto take_rows = [&](const Tensor& x) {
    return gather(slice(x, 0, 0, longest), indices, 1).to(device);
  };
  return {take_rows(input), take_rows(target), their_lengths};
}

Tensor TrainingRows::loss(const Tensor& outputs) const {
  return has_classes() ? cross_entropy(outputs, target, {lengths})
                       : mean_squared_error(outputs, target, {lengths});
}

}  // namespace nestrnn::cli
