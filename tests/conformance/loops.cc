// The families ops and loops.
#include "conformance/harness.h"

namespace nestrnn::test {
namespace {

Json run_zero_state(const Args& a) {
  const DType dtype = read_dtype(a.text("dtype"));
  const auto spec_for = [&](const Json& size) {
    return per_row(size.is_number() ? Shape{size.get<int64_t>()}
                                    : Shape(size.at("shape").get<std::vector<int64_t>>()),
                   dtype);
  };
  return write(zero_state(map_structure(spec_for, read_tree(a.json("state_size"))),
                          a.integer("batch_size"), a.device()));
}

Json run_cell_step(const Args& a) {
  const Step step = read_cell(a["cell"])(a.tree("input"), a.tree("state"));
  return {{"output", write(step.output)}, {"state", write(step.state)}};
}

Tensors run_dynamic(const Args& a) {
  const RnnResult result =
      dynamic_rnn(read_cell(a["cell"]), a.tree("inputs"),
                  {a.tensor("lengths"), a.tree("initial_state"), a.flag("time_major")});
  return dict({{"outputs", result.outputs}, {"state", result.state}});
}

Json run_static(const Args& a) {
  const StaticRnnResult result = static_rnn(read_cell(a["cell"]), a.trees("inputs"),
                                            {a.tensor("lengths"), a.tree("initial_state")});
  return {{"outputs", write(result.outputs)}, {"state", write(result.state)}};
}

Tensors run_bidirectional(const Args& a) {
  const BidirectionalResult result =
      bidirectional_dynamic_rnn(read_cell(a["cell_fw"]), read_cell(a["cell_bw"]), a.tree("inputs"),
                                {a.tensor("lengths"), a.tree("initial_state_fw"),
                                 a.tree("initial_state_bw"), a.flag("time_major")});
  return dict({{"outputs_fw", result.outputs_fw},
               {"outputs_bw", result.outputs_bw},
               {"state_fw", result.state_fw},
               {"state_bw", result.state_bw}});
}

Json run_static_bidirectional(const Args& a) {
  const StaticBidirectionalResult result = static_bidirectional_rnn(
      read_cell(a["cell_fw"]), read_cell(a["cell_bw"]), a.trees("inputs"),
      {a.tensor("lengths"), a.tree("initial_state_fw"), a.tree("initial_state_bw")});
  return {{"outputs", write(result.outputs)},
          {"state_fw", write(result.state_fw)},
          {"state_bw", write(result.state_bw)}};
}

}  // namespace

Tensors run_loop(const std::string& name, const Args& args) {
  const std::map<std::string, Tensors (*)(const Args&)> loops{
      {"dynamic_rnn", run_dynamic},
      {"bidirectional_dynamic_rnn", run_bidirectional},
      {"raw_rnn", run_raw_rnn}};
  return loops.at(name)(args);
}

Ops row_ops() {
  return {
      {"where",
       {{"condition", "x", "y"},
        [](const Args& a) {
          return write(batched_where(a.tensor("condition"), a.tree("x"), a.tree("y")));
        }}},
      {"gather_states",
       {{"states", "indices"},
        [](const Args& a) { return write(gather_states(a.tree("states"), a.tensor("indices"))); }}},
      {"transpose_batch_time",
       {{"tree"}, [](const Args& a) { return write(transpose_batch_time(a.tree("tree"))); }}},
      {"reverse_seq",
       {{"steps", "lengths"},
        [](const Args& a) { return write(reverse_seq(a.trees("steps"), a.tensor("lengths"))); }}},
  };
}

Ops loop_ops() {
  return {
      {"zero_state", {{"state_size", "batch_size", "dtype"}, run_zero_state}},
      {"cell_step", {{"cell", "input", "state"}, run_cell_step}},
      {"dynamic_rnn",
       {{"cell", "inputs", "time_major", "lengths", "initial_state"},
        [](const Args& a) { return write_parts(run_dynamic(a)); }}},
      {"static_rnn", {{"cell", "inputs", "lengths", "initial_state"}, run_static}},
      {"bidirectional_dynamic_rnn",
       {{"cell_fw", "cell_bw", "inputs", "time_major", "lengths", "initial_state_fw",
         "initial_state_bw"},
        [](const Args& a) { return write_parts(run_bidirectional(a)); }}},
      {"static_bidirectional_rnn",
       {{"cell_fw", "cell_bw", "inputs", "lengths", "initial_state_fw", "initial_state_bw"},
        run_static_bidirectional}},
  };
}

}  // namespace nestrnn::test
