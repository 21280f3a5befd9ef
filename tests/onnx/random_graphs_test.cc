// Each stream of a random graph gives the same bits in any batch, alone, and with eager ops.
//
// NESTRNN_GRAPH_COUNT sets the number of graphs, and NESTRNN_GRAPH_SEED the first seed. A seed
// without a count runs that graph alone. NESTRNN_GRAPH_FOLDER receives one call of each, for
// tests/fuzz/compiler.py.
#include <cstdlib>

#include "support/cells.h"
#include "support/random_graph.h"

namespace nestrnn::test {
namespace {

using RandomGraphs = GraphTest;

constexpr uint64_t kDefaultCount = 250;
constexpr int kRounds = 6;

uint64_t setting(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoull(text) : otherwise;
}

// As `same`, but it runs in the library's optimised loops when the two agree.
Verdict identical(const Tensors& got, const Tensors& want) {
  bool agrees = got.structure() == want.structure();
  for (size_t i = 0; agrees && i < want.leaves().size(); ++i) {
    const Tensor& a = got.leaves()[i];
    const Tensor& b = want.leaves()[i];
    agrees = spec_of(a) == spec_of(b) && reduce_all(equal(a, b)).item<bool>();
  }
  return agrees ? ::testing::AssertionSuccess() : same(got, want);
}

Arrays stacked(const std::vector<Arrays>& parts, int axis) {
  Arrays result;
  for (const auto& [name, first] : parts[0]) {
    std::vector<Tensor> leaves;
    leaves.reserve(parts.size());
    for (const Arrays& part : parts) leaves.push_back(part.at(name));
    result[name] = stack(leaves, axis);
  }
  return result;
}

// Runs a graph with eager ops. A graph is compiled when its input shapes recur, so this one has an
// extra input whose size is new on each call.
class EagerGraph {
 public:
  static std::string model(RandomGraph graph) {
    graph.writer.input("extra", {kUnknown}).node("Neg", {"extra"}, {"extra_out"});
    graph.writer.output("extra_out", {kUnknown});
    return graph.model();
  }

  explicit EagerGraph(const std::filesystem::path& file) : graph_(Graph::load(file)) {}

  Arrays run(Arrays inputs) {
    inputs["extra"] = zeros({++calls_});
    Arrays outputs = graph_.run(inputs);
    outputs.erase("extra_out");
    return outputs;
  }

 private:
  Graph graph_;
  int64_t calls_ = 0;
};

// Takes a table of streams through random batches, beside an eager run of each stream.
class Scenario {
 public:
  Scenario(uint64_t seed, const RandomGraph& drawn, const std::filesystem::path& file,
           const std::filesystem::path& eager_file)
      : dice_(~seed),
        drawn_(drawn),
        eager_(eager_file),
        graph_(Graph::load(file)),
        model_(Model::load(file, {.state = drawn.state_pairs})),
        session_(model_, {.threads = dice_.one_of({1, 2})}),
        alone_(model_),
        initial_(draw_state(dice_.chance(0.3))),
        table_(new_table(initial_)) {
    for (int64_t i = dice_.between(1, 39); i > 0; --i) open(1000 - 7 * i);
  }

  void run() {
    for (int round = 0; round < kRounds; ++round) {
      SCOPED_TRACE("round " + std::to_string(round));
      if (round == 2) fork();
      if (round == 3) reset();
      if (round == 4) move_to_new_table();
      step(round == 3 ? std::ssize(ids_) : dice_.between(1, std::ssize(ids_)));
      if (::testing::Test::HasFailure()) return;
    }
    const Arrays exported = table_.export_state(ids_).arrays;
    for (const auto& [name, want] : states_of(ids_))
      ASSERT_TRUE(identical(exported.at(name), want)) << "the exported state " << name;
  }

  bool stayed_finite() const { return stayed_finite_; }

 private:
  Arrays draw_state(bool is_zero) {
    Arrays state;
    for (const GraphValue& x : drawn_.state)
      state[x.name] = is_zero ? zeros(x.shape, x.dtype) : dice_.tensor(x.shape, x.dtype);
    return state;
  }

  Streams new_table(const Arrays& initial) {
    return Streams(model_, {.capacity = 40,
                            .initial_state = as_nest(stacked({initial}, 0)),
                            .session = {.threads = dice_.one_of({1, 2})}});
  }

  // Most streams are imported with a state of their own, so that even a state which never reads
  // the inputs differs between them.
  void open(StreamId id) {
    ids_.push_back(id);
    const bool is_imported = dice_.chance(0.7);
    states_[id] = is_imported ? draw_state(false) : initial_;
    if (!is_imported) return table_.open(id);
    Streams source = new_table(states_[id]);
    source.open(id);
    table_.import_state(source.export_state());
  }

  StreamId any_id() { return ids_[dice_.between(0, std::ssize(ids_) - 1)]; }

  void fork() {
    const StreamId original = any_id();
    table_.fork(original, ids_.emplace_back(5000));
    states_[ids_.back()] = states_[original];
  }

  void reset() {
    const StreamId id = any_id();
    table_.reset(id);
    states_[id] = initial_;
  }

  void move_to_new_table() {
    const std::string bytes = to_safetensors(table_.export_state());
    table_ = new_table(initial_);
    table_.import_state(from_safetensors(bytes));
  }

  Arrays states_of(const std::vector<StreamId>& ids) {
    std::vector<Arrays> rows;
    rows.reserve(ids.size());
    for (const StreamId id : ids) rows.push_back(states_[id]);
    return stacked(rows, 0);
  }

  // Advances `state` by a row of the chunk, and returns its outputs, with zeros past its length.
  Arrays run_eagerly(const Arrays& chunk, int64_t row, int64_t length, Arrays& state) {
    std::vector<Arrays> steps;
    for (int64_t t = 0; t < length; ++t) {
      Arrays inputs = state;
      for (const auto& [name, x] : chunk)
        inputs[name] = squeeze(squeeze(slice(slice(x, 0, t, t + 1), 1, row, row + 1), 0), 0);
      Arrays outputs = eager_.run(inputs);
      if (row == 0) {
        EXPECT_TRUE(identical(as_nest(graph_.run(inputs)), as_nest(outputs))) << "Graph::run";
      }
      for (const StatePair& pair : drawn_.state_pairs)
        state[pair.input] = outputs.extract(pair.output).mapped();
      if (padding_.empty()) {
        for (const auto& [name, y] : outputs) padding_[name] = zeros_like(y);
      }
      steps.push_back(std::move(outputs));
    }
    steps.resize(chunk.begin()->second.shape(0), padding_);
    return stacked(steps, 0);
  }

  void step(int64_t batch) {
    const int64_t steps = dice_.between(1, 3);
    const bool is_ragged = dice_.chance(0.6);
    std::vector<StreamId> ids;
    std::vector<int64_t> lengths;
    for (const int64_t i : dice_.permutation(std::ssize(ids_))) {
      if (std::ssize(ids) == batch) break;
      lengths.push_back(is_ragged ? dice_.between(ids.empty() ? 1 : 0, steps) : steps);
      ids.push_back(ids_[i]);
    }
    SCOPED_TRACE("lengths " + ::testing::PrintToString(lengths));
    Arrays chunk;
    for (const GraphValue& x : drawn_.inputs)
      chunk[x.name] = dice_.tensor(x.shape.with_axis(0, batch).with_axis(0, steps), x.dtype);

    const Tensors before = as_nest(states_of(ids));
    std::vector<Arrays> rows;
    rows.reserve(ids.size());
    for (int64_t row = 0; row < batch; ++row)
      rows.push_back(run_eagerly(chunk, row, lengths[row], states_[ids[row]]));
    const Tensors outputs = as_nest(stacked(rows, 1));
    const Tensors after = as_nest(states_of(ids));
    for (const Tensor& y : outputs.leaves())
      stayed_finite_ &= !is_floating(y.dtype()) || reduce_all(less(abs(y), kInfinity)).item<bool>();

    const Tensors inputs = as_nest(chunk);
    for (int64_t row = 0; row < batch; ++row) {
      if (lengths[row] == 0) continue;
      const auto part = [&](const Tensors& x) {
        return map_structure(
            [&](const Tensor& leaf) {
              return slice(slice(leaf, 0, 0, lengths[row]), 1, row, row + 1);
            },
            x);
      };
      const RnnResult got = alone_.run(part(inputs), {.initial_state = row_of(before, 0, row)});
      ASSERT_TRUE(identical(got.outputs, part(outputs))) << "outputs alone, row " << row;
      ASSERT_TRUE(identical(got.state, row_of(after, 0, row))) << "state alone, row " << row;
    }
    const Tensor ragged = is_ragged ? Tensor::of<int64_t>(lengths, {batch}) : Tensor();
    const RnnResult got = session_.run(inputs, {.lengths = ragged, .initial_state = before});
    ASSERT_TRUE(identical(got.outputs, outputs)) << "the outputs of Session";
    ASSERT_TRUE(identical(got.state, after)) << "the state of Session";
    ASSERT_TRUE(identical(table_.step(ids, inputs, ragged), outputs)) << "the outputs of Streams";
  }

  Dice dice_;
  const RandomGraph& drawn_;
  EagerGraph eager_;
  Graph graph_;
  Model model_;
  Session session_;
  Session alone_;
  Arrays initial_;
  Streams table_;
  std::vector<StreamId> ids_;
  std::map<StreamId, Arrays> states_;  // from the eager runs
  Arrays padding_;                     // zeros for each output
  bool stayed_finite_ = true;
};

void write_call(const std::filesystem::path& folder, uint64_t seed, const RandomGraph& drawn,
                const std::filesystem::path& file) {
  Dice dice(seed);
  Arrays inputs;
  for (const auto* values : {&drawn.inputs, &drawn.state}) {
    for (const GraphValue& x : *values) inputs[x.name] = dice.tensor(x.shape, x.dtype);
  }
  const Arrays outputs = Graph::load(file).run(inputs);
  std::filesystem::create_directory(folder);
  std::filesystem::copy_file(file, folder / "model.onnx");
  write_arrays(folder / "input.npz", {FileFormat::npz, inputs});
  write_arrays(folder / "output.npz", {FileFormat::npz, outputs});
}

TEST_F(RandomGraphs, GiveEachStreamTheBitsOfItsRunAloneAndOfEagerOps) {
  const uint64_t first = setting("NESTRNN_GRAPH_SEED", 0);
  const uint64_t count = setting("NESTRNN_GRAPH_COUNT",
                                 std::getenv("NESTRNN_GRAPH_SEED") != nullptr ? 1 : kDefaultCount);
  uint64_t overflowed = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const RandomGraph drawn = random_graph(seed);
    EXPECT_NO_THROW({
      Scenario scenario(seed, drawn, put("model.onnx", drawn.model()),
                        put("eager.onnx", EagerGraph::model(drawn)));
      scenario.run();
      overflowed += scenario.stayed_finite() ? 0 : 1;
    });
    if (const char* folder = std::getenv("NESTRNN_GRAPH_FOLDER"))
      write_call(std::filesystem::path(folder) / std::to_string(seed), seed, drawn,
                 path("model.onnx"));
    ASSERT_FALSE(HasFailure()) << "NESTRNN_GRAPH_SEED=" << seed << '\n' << drawn.listing;
  }
  EXPECT_LE(overflowed, 1 + count / 50) << "NaN and infinity would hide a mix-up of streams";
}

TEST_F(RandomGraphs, HoldEveryKindOfNodeAndState) {
  std::set<std::string> drawn;
  for (uint64_t seed = 0; seed < kDefaultCount; ++seed) drawn.merge(random_graph(seed).kinds);
  std::vector<std::string> kinds = recipe_names();
  kinds.insert(kinds.end(), {"forward", "reverse", "bidirectional", "batch first", "time first",
                             "sequence_lens", "integer state", "input as output",
                             "constant as output", "one value as two outputs"});
  // The operators that no recipe is named after.
  kinds.insert(kinds.end(), {"ConcatFromSequence", "ConstantOfShape", "Conv", "ConvTranspose",
                             "Identity", "If", "Loop", "MatMul", "Pad", "Range", "SequenceAt",
                             "SequenceConstruct", "SequenceInsert", "Shape", "Size"});
  for (const std::string& kind : kinds) EXPECT_TRUE(drawn.contains(kind)) << kind;
}

}  // namespace
}  // namespace nestrnn::test
