// Where a state is left out, a graph starts from its own.
#include "io/internal/digest.h"
#include "serve/c_handles.h"
#include "serve/streaming.h"
#include "support/timed_graphs.h"

namespace nestrnn::test {
namespace {

class FirstState : public GraphTest {
 protected:
  Tensor step(Streams& streams) const { return streams.step(Ids{1}, inputs_)["y"]; }

  std::filesystem::path file_ = put("rnn.onnx", learned_rnn().model());
  Model model_ = Model::load(file_, {.carry_state = true});
  Tensor x_ = Weights()({1, 1, 4, 1, 3});  // one call of one stream
  Tensors inputs_ = dict({{"x", x_}});
  Tensor y_ =
      reshape(Graph::load(file_).run({{"x", reshape(x_, {4, 1, 3})}})["y"], {1, 1, 4, 1, 1, 3});
};

ArrayFile without(ArrayFile file, const std::string& name) {
  EXPECT_EQ(file.arrays.erase(name), 1);
  internal::Digest digest;
  for (const auto& [key, array] : file.arrays) digest.add(key).add(array);
  file.metadata["nestrnn.streams.checksum"] = digest.text();
  return file;
}

TEST_F(FirstState, IsWhatNoneMeansInLoopsAndSessions) {
  const Cell& cell = model_.cell();
  const Tensors zero = zero_state(cell, 1);
  EXPECT_TRUE(same(zero.leaves()[0], zeros({1, 1, 1, 3})));
  EXPECT_FALSE(near(dynamic_rnn(cell, inputs_, {.initial_state = zero}).outputs["y"], y_));
  const Tensors blank = map_structure([](const Tensor&) { return Tensor(); }, zero);
  EXPECT_TRUE(same(dynamic_rnn(cell, inputs_).outputs["y"], y_));
  EXPECT_TRUE(same(Session(model_).run(inputs_, {.initial_state = blank}).outputs["y"], y_));
  EXPECT_TRUE(same(TrainableInitialState(cell).values().leaves()[0], full({1, 1, 1, 3}, 0.5)));
}

TEST_F(FirstState, HoldsInsideAStackAndAResidual) {
  GraphWriter graph;
  graph.input("x", {-1, 1, 3}).constant("learned", full({1, 1, 3}, 0.5));
  add_rnn(graph, "x", "h", "learned").constant("axis", Tensor::of<int64_t>({1}));
  graph.node("Squeeze", {"h", "axis"}, {"y"}).output("y", {-1, 1, 3});
  const Cell inner = load(graph, {.carry_state = true}).cell();
  const Cell rename({.output = dict<TensorSpec>({{"x", per_row({kUnknown, 1, 3})}})},
                    [](const Tensors& input, const Tensors& state) -> Step {
                      return {dict({{"x", input["y"]}}), state};
                    });
  const Cell cell = residual_cell(stack_cells({inner, rename}));
  EXPECT_TRUE(same(dynamic_rnn(cell, inputs_).outputs["x"], x_ + reshape(y_, x_.shape())));
}

TEST_F(FirstState, IsWhereStreamsOpenAndReset) {
  Streams streams(model_);
  streams.open(1);
  EXPECT_TRUE(same(step(streams), y_));
  EXPECT_FALSE(near(step(streams), y_));
  streams.reset(1);
  EXPECT_TRUE(same(step(streams), y_));
  const Chunk chunk{1, dict({{"x", squeeze(x_, 1)}}), true};
  EXPECT_TRUE(same(Batcher(streams).submit(chunk).get()["y"], squeeze(y_, 1)));
}

TEST_F(FirstState, IsWhereASessionInCStarts) {
  nestrnn_load_options options{};
  options.struct_size = sizeof(options);
  options.carry_state = 1;
  CModel model;
  CSession session;
  CTensor input;
  CTensor output;
  ASSERT_TRUE(ok(nestrnn_model_load(file_.c_str(), &options, &model.get)));
  ASSERT_TRUE(ok(nestrnn_session_create(model.get, nullptr, &session.get)));
  lend(x_, input);
  const nestrnn_call call = call_of(input, output);
  ASSERT_TRUE(ok(nestrnn_session_run(session.get, &call, nullptr, 0)));
  EXPECT_TRUE(same(floats_in(output.get), y_));
}

TEST_F(FirstState, FillsACarriedLeafThatAnExportLacks) {
  Streams before(model_);
  before.open(1);
  step(before);
  Streams after(model_);
  after.import_state(without(before.export_state(), "state/0/h"));
  EXPECT_TRUE(same(step(after), y_));
}

TEST_F(FirstState, DoesNotFillALeafThatTheGraphDeclares) {
  GraphWriter graph;
  graph.input("x", {1}).input("state/sum", {1}).node("Add", {"x", "state/sum"}, {"y"});
  const Model model =
      Model::load(put("sum.onnx", graph.output("y", {1}).model()), {.state = {{"state/sum", "y"}}});
  Streams streams(model);
  streams.open(1);
  const ArrayFile file = without(streams.export_state(), "state/sum");
  EXPECT_TRUE(throws([&] { Streams(model).import_state(file); }, "state/sum", ErrorCode::bad_file));
}

}  // namespace
}  // namespace nestrnn::test
