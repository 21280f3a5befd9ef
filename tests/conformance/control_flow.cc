// The family control_flow.
#include "conformance/harness.h"

namespace nestrnn::test {
namespace {

Tensor mix(const Tensor& a, const Tensor& x) {
  if (a.dtype() == DType::boolean) return not_equal(a, x);
  return is_integer(a.dtype()) ? mod(3 * a + x, 101) : 0.5 * a + x;
}

Tensors bump(const Tensors& tree, const Tensor& k) {
  return map_structure(
      [&](const Tensor& a) {
        return mix(a, cast(a.dtype() == DType::boolean ? mod(k, 2) : k, a.dtype()));
      },
      tree);
}

Tensor int32(const Args& a, int64_t value) { return full({}, value, DType::int32, a.device()); }

Tensor total(const Args& a, const Tensors& tree) {
  Tensor sum = int32(a, 0);
  for (const Tensor& leaf : tree.leaves()) {
    if (leaf.dtype() == DType::int32) sum = sum + reduce_sum(leaf);
  }
  return sum;
}

// The value of `key`, which must be one of two.
bool is_first_of(const Args& a, const std::string& key, const std::string& first,
                 const std::string& second) {
  if (a.text(key) != first && a.text(key) != second) not_understood(key + " " + a.text(key));
  return a.text(key) == first;
}

Tensors with_fault(const Args& a, const Tensors& tree) {
  if (!a.has("fault")) return tree;
  if (a.text("fault") == "structure") return wrap_leaves(tree);
  const bool shape = is_first_of(a, "fault", "shape", "dtype");
  return map_structure(
      [&](const Tensor& x) { return shape ? expand_dims(x, 0) : cast(x, DType::float64); }, tree);
}

Json run_scan(const Args& a) {
  const bool mixes = is_first_of(a, "fn", "mix", "bump");
  const auto step = [&](const Tensors& accumulator, const Tensors& row) {
    return with_fault(
        a, mixes ? map_structure(mix, accumulator, row) : bump(accumulator, total(a, row)));
  };
  return write(scan(step, a.tree("elems"), {a.tree("initializer"), a.flag("reverse")}));
}

Json run_while(const Args& a) {
  const bool counts = is_first_of(a, "cond", "counter", "total");
  WhileLoopOptions options;
  if (a.has("maximum_iterations")) options.maximum_iterations = a.integer("maximum_iterations");
  const Tensors result = while_loop(
      [&](const Tensors& v) {
        return less(counts ? v[0].leaf() : total(a, v[1]), a.integer("limit"));
      },
      [&](const Tensors& v) { return tuple(v[0] + 1, with_fault(a, bump(v[1], v[0]))); },
      tuple(int32(a, a.integer("start")), a.tree("vars")), options);
  return {{"i", result[0].leaf().item<int32_t>()}, {"vars", write(result[1])}};
}

Json run_cond(const Args& a) {
  return write(cond(
      full({}, a.flag("pred"), DType::boolean, a.device()),
      [&] { return bump(a.tree("on_true"), int32(a, 1)); },
      [&] { return bump(a.tree("on_false"), int32(a, 2)); }, {.check_branches = true}));
}

Tensors bumped_row(const Tensors& data, const Tensor& i) {
  return bump(map_structure([&](const Tensor& x) { return gather(x, i); }, data), i);
}

Json run_for(const Args& a) {
  const Tensors data = a.tree("data");
  return write(for_loop([&](int64_t i) { return bumped_row(data, int32(a, i)); },
                        a.integer("iters"), {remove_batch_axis(specs_of(data)), a.device()}));
}

Json run_pfor(const Args& a) {
  const Tensors data = a.tree("data");
  PforOptions options{.device = a.device()};
  if (a.has("parallel_iterations")) options.parallel_iterations = a.integer("parallel_iterations");
  return write(
      pfor([&](const Tensor& i) { return bumped_row(data, i); }, a.integer("iters"), options));
}

Json run_vectorized(const Args& a) {
  const bool bumps = is_first_of(a, "fn", "bump", "dense");
  const auto function = [&](const Tensors& row) -> Tensors {
    if (bumps) return tuple(total(a, row), bump(row, total(a, row)));
    return tanh(squeeze(matmul(expand_dims(row["x"], 0), row["w"]), 0));
  };
  return write(vectorized_map(function, a.tree("elems"), {.fallback_to_while_loop = false}));
}

}  // namespace

Ops control_flow_ops() {
  return {{"scan", {{"fn", "elems", "initializer", "reverse", "fault"}, run_scan}},
          {"while_loop",
           {{"start", "vars", "cond", "limit", "maximum_iterations", "fault"}, run_while}},
          {"cond", {{"pred", "on_true", "on_false"}, run_cond}},
          {"for_loop", {{"data", "iters", "parallel_iterations"}, run_for}},
          {"pfor", {{"data", "iters", "parallel_iterations"}, run_pfor}},
          {"vectorized_map", {{"fn", "elems"}, run_vectorized}}};
}

}  // namespace nestrnn::test
