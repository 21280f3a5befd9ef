// `nestrnn stream` on graphs that were exported for whole sequences.
#include <algorithm>

#include "cli/program.h"
#include "support/timed_graphs.h"

namespace nestrnn::test {
namespace {

class StreamCommand : public Program {
 protected:
  Arrays stream(const GraphWriter& graph, const Tensor& frames, const std::string& flags) const {
    put("m.onnx", graph.model());
    put_arrays("frames.npz", {{"x", frames}});
    EXPECT_EQ(run("stream m.onnx frames.npz -o y.npz " + flags), 0) << bytes_of("err");
    return arrays_in("y.npz");
  }

  int64_t warnings() const { return std::ranges::count(bytes_of("err"), '\n'); }

  Tensor frames_ = floats({1, 2, 4, 8, 16, 32}, {3, 1, 1, 2});
};

TEST_F(StreamCommand, FlushesAndRealignsIntoFrames) {
  for (const Shape& shape : {Shape{6, 1, 1, 1}, Shape{2, 1, 1, 3}}) {
    EXPECT_TRUE(same(as_nest(stream(moving_sum(), reshape(frames_, shape), "--carry-state")),
                     dict({{"y", floats({7, 15, 31, 62, 60, 56}, shape)}})));
    EXPECT_EQ(warnings(), 0);
  }
}

TEST_F(StreamCommand, GivesOneFrameWhereTheLengthChanges) {
  EXPECT_TRUE(same(stream(moving_sum("y", 0), frames_, "--carry-state")["y"],
                   floats({31, 62}, {1, 1, 1, 2})));
  EXPECT_TRUE(same(stream(moving_sum("y", 3), frames_, "--carry-state")["y"],
                   floats({3, 7, 15, 31, 62, 60, 56, 48}, {1, 1, 1, 8})));
  EXPECT_TRUE(same(stream(moving_sum("y", 0), slice(frames_, 0, 0, 1), "--carry-state")["y"],
                   zeros({1, 1, 1, 0})));
}

TEST_F(StreamCommand, TakesTheLastValueOfAnOutputWithNoTimeAxisAfterTheFlush) {
  GraphWriter graph = moving_sum();
  graph.constant("back", full({}, -1, DType::int64)).output("last", {1, 1});
  graph.node("Gather", {"y", "back"}, {"last"}, {{"axis", 2}});
  const Tensor last = stream(graph, frames_, "--carry-state")["last"];
  EXPECT_TRUE(same(slice(last, 0, 1, 3), floats({15, 56}, {2, 1, 1})));
}

TEST_F(StreamCommand, KeepsTheFilesOwnOutputsAndPairs) {
  GraphWriter graph = moving_sum("state/y");
  graph.input("count", {1}).constant("one", floats({1})).output("state/count", {1});
  graph.node("Add", {"count", "one"}, {"state/count"});
  const Arrays outputs = stream(graph, frames_, "--carry-state --state count=state/count");
  EXPECT_EQ(outputs.size(), 2);
  EXPECT_TRUE(outputs.contains("state/y") && outputs.contains("state/count"));
}

TEST_F(StreamCommand, WarnsOnceAndAsExactlyAsItCan) {
  stream(learned_rnn(), zeros({3, 2, 1, 3}), "");
  EXPECT_EQ(warnings(), 1);
  EXPECT_TRUE(says("err", "warning: RNN node 'y/h'"));
  stream(GraphWriter().input("x", {1}).node("Relu", {"x"}, {"y"}).output("y", {1}), zeros({3, 1}),
         "");
  EXPECT_EQ(warnings(), 1);
  EXPECT_TRUE(says("err", "no state passes"));
}

}  // namespace
}  // namespace nestrnn::test
