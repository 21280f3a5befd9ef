// See make_modern_cell_cases.py for where the expected values come from.
#include "support/cells.h"
#include "support/files.h"

namespace nestrnn::test {
namespace {

struct Kind {
  std::string name;
  std::function<Cell(const LayerWeights&)> make;
};

void PrintTo(const Kind& kind, std::ostream* out) { *out << kind.name; }

using W = const LayerWeights&;

class ModernCell : public ::testing::TestWithParam<Kind> {
 protected:
  Tensor array(const std::string& name) const { return all_.at(GetParam().name + "/" + name); }
  Cell cell() const { return GetParam().make({all_, prefix_}); }
  Tensors inputs() const {
    return GetParam().name == "rwkv7_later" ? tuple(array("x"), array("v")) : Tensors(array("x"));
  }

  Arrays all_ = read_arrays(data_file("modern-cells.safetensors")).arrays;
  std::string prefix_ = GetParam().name + "/weights/";
};

TEST_P(ModernCell, AgreesWithItsAuthorsOnEachInstructionSet) {
  const Tensors expected =
      GetParam().name.starts_with("rwkv7") ? tuple(array("y"), array("v")) : Tensors(array("y"));
  for_each_instruction_set(
      [&] { EXPECT_TRUE(near(dynamic_rnn(cell(), inputs()).outputs, expected, 1e-4)); });
}

TEST_P(ModernCell, GivesAStreamTheSameBitsInAnyChunksAndBatch) {
  const Cell layer = cell();
  const Tensors whole = dynamic_rnn(layer, inputs()).outputs;
  Streams streams{Model(layer)};
  for (const StreamId id : {0, 1, 2}) streams.open(id);
  for (int64_t first = 0; const int64_t steps : {1, 2, 5, 16}) {
    const auto part = [&](const Tensors& sequence, int64_t begin, int64_t end) {
      return map_structure(
          [&](const Tensor& x) { return slice(slice(x, 0, first, first + steps), 1, begin, end); },
          sequence);
    };
    EXPECT_TRUE(
        same(streams.step(std::vector<StreamId>{0}, part(inputs(), 0, 1)), part(whole, 0, 1)));
    EXPECT_TRUE(
        same(streams.step(std::vector<StreamId>{1, 2}, part(inputs(), 1, 3)), part(whole, 1, 3)));
    first += steps;
  }
}

TEST_P(ModernCell, HasTheGradientOfEachWeight) {
  std::erase_if(all_, [&](const auto& it) { return !it.first.starts_with(GetParam().name + "/"); });
  for (auto& [name, value] : all_) value = cast(value, DType::float64);
  const Tensors x = map_structure([](const Tensor& t) { return slice(t, 0, 0, 5); }, inputs());
  Random random(1, DType::float64);
  Arrays directions;
  for (const auto& [name, value] : all_) directions[name] = random.normal(value.shape());
  const auto loss = [&](const Tensor& distance) {
    Arrays moved = all_;
    for (auto& [name, value] : moved) value = value + distance * directions[name];
    return reduce_sum(tanh(flatten(dynamic_rnn(GetParam().make({moved, prefix_}), x).outputs)[0]));
  };
  const auto at = [](double distance) { return full({}, distance, DType::float64); };
  EXPECT_TRUE(
      near(value_and_grad(loss, at(0)).gradients, (loss(at(1e-6)) - loss(at(-1e-6))) / 2e-6, 1e-5));
}

TEST_P(ModernCell, NamesAWeightThatIsLeftOverOrHasAnotherShape) {
  all_[prefix_ + "extra"] = zeros({1});
  EXPECT_TRUE(throws([&] { cell(); }, "no use for the weight " + prefix_ + "extra"));
  all_.erase(prefix_ + "extra");
  for (auto& [name, value] : all_) {
    if (!name.starts_with(prefix_)) continue;
    const Tensor right = std::exchange(value, expand_dims(value, 0));
    EXPECT_TRUE(throws([&] { cell(); }, name + ": expected"));
    value = right;
  }
  prefix_ = "elsewhere.";
  EXPECT_TRUE(throws([&] { cell(); }, "is missing"));
}

INSTANTIATE_TEST_SUITE_P(
    All, ModernCell,
    ::testing::Values(Kind{"min_gru", min_gru_cell}, Kind{"min_gru_expanded", min_gru_cell},
                      Kind{"slstm", slstm_cell}, Kind{"mlstm", [](W w) { return mlstm_cell(w); }},
                      Kind{"mlstm_biased", [](W w) { return mlstm_cell(w); }},
                      Kind{"mamba", mamba_cell},
                      Kind{"mamba2", [](W w) { return mamba2_cell(w, {2, 1e-3}); }},
                      Kind{"rwkv7_first", [](W w) { return rwkv7_cell(w, true); }},
                      Kind{"rwkv7_later", [](W w) { return rwkv7_cell(w, false); }}),
    [](const auto& test) { return test.param.name; });

}  // namespace
}  // namespace nestrnn::test
