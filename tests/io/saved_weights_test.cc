// Weights in the forms that frameworks save them in.
#include "support/cells.h"
#include "support/files.h"

namespace nestrnn::test {
namespace {

Model load(const Arrays& arrays, const LoadOptions& options = {}) {
  return Model::load_bytes(to_safetensors({.arrays = arrays}), options);
}

Tensor outputs(const Model& model, const Tensor& x, const RnnOptions& options = {}) {
  return Session(model).run(x, options).outputs.leaf();
}

using List = std::vector<Tensor>;

class KerasLayers : public ::testing::Test {
 protected:
  // One direction. A GRU's bias has two rows unless it resets before.
  List layer(int64_t gates, int64_t inputs, int64_t units, int bias_rows = 1) {
    List arrays{draw_({inputs, gates * units}), draw_({units, gates * units})};
    if (bias_rows > 0)
      arrays.push_back(draw_(bias_rows == 1 ? Shape{gates * units} : Shape{2, gates * units}));
    return arrays;
  }

  static Model stacked(const std::vector<List>& all, const std::vector<int>& directions = {}) {
    Arrays arrays;
    for (const List& list : all) {
      for (const Tensor& array : list)
        arrays.emplace("arr_" + std::to_string(arrays.size()), array);
    }
    return load(arrays, {.weights = WeightSource::keras, .directions = directions});
  }

  // Whether the whole gives what its directions give when each is loaded alone.
  Verdict chains(const std::vector<List>& all, const std::vector<int>& directions,
                 bool says_so = false) {
    const Tensor x = draw_({5, 2, all[0][0].shape(0)});
    Tensor y = x;
    auto next = all.begin();
    for (const int count : directions) {
      List halves{outputs(stacked({*next++}), y)};
      if (count == 2) halves.push_back(outputs(stacked({*next++}), y, {.reverse = true}));
      y = concat(halves, 2);
    }
    return same(outputs(stacked(all, says_so ? directions : std::vector<int>()), x), y);
  }

  Weights draw_;
};

TEST_F(KerasLayers, StackInOneDirectionOrTwo) {
  for (const auto& [gates, rows] :
       {std::pair{1, 0}, {1, 1}, {3, 0}, {3, 1}, {3, 2}, {4, 0}, {4, 1}}) {
    // A kernel for two features has the shape of a GRU's bias.
    const auto of = [&](int64_t inputs) { return layer(gates, inputs, 5, rows); };
    EXPECT_TRUE(chains({of(2), of(2)}, {2})) << gates << rows;
    EXPECT_TRUE(chains({of(2), of(5)}, {1, 1})) << gates << rows;
    EXPECT_TRUE(chains({of(5), of(5), of(10), of(10), of(10)}, {2, 2, 1})) << gates << rows;
  }
}

TEST_F(KerasLayers, MayDifferInKindAndSize) {
  const std::vector all{layer(4, 3, 4), layer(4, 3, 4), layer(3, 8, 2, 0), layer(1, 2, 6)};
  EXPECT_TRUE(chains(all, {2, 1, 1}));
  const Model model = stacked(all);
  EXPECT_EQ(model.description(),
            "bidirectional LSTM, 1 layer, 3 features, 4 units; GRU, 1 layer, 8 features, 2 units, "
            "no bias; RNN, 1 layer, 2 features, 6 units");
  EXPECT_EQ(model.state_names(),
            (std::vector<std::string>{"state/0/fw/c", "state/0/fw/h", "state/0/bw/c",
                                      "state/0/bw/h", "state/1/h", "state/2/h"}));
}

TEST_F(KerasLayers, NeedTheirDirectionsWhereTheShapesFitBoth) {
  const std::vector two{layer(4, 5, 5), layer(4, 5, 5)};
  EXPECT_TRUE(
      throws([&] { stacked(two); }, "(--directions 1,1) and a Bidirectional (--directions 2)"));
  EXPECT_TRUE(chains(two, {2}, true));
  EXPECT_TRUE(chains(two, {1, 1}, true));
  EXPECT_TRUE(throws([&] { stacked(two, {2, 1}); }, "don't fit --directions 2,1"));
  EXPECT_TRUE(throws([&] { stacked(two, {-1, 3}); }, "don't fit"));

  const std::vector three{layer(4, 3, 5), two[0], two[1]};
  std::string warnings;
  set_log_sink([&](LogLevel, std::string_view text) { warnings += text; }, LogLevel::warning);
  EXPECT_TRUE(chains(three, {1, 2}, true));
  EXPECT_EQ(warnings, "");
  EXPECT_TRUE(chains(three, {1, 1, 1}));
  set_log_sink(nullptr);
  EXPECT_NE(warnings.find("--directions 1,2"), std::string::npos);
}

TEST_F(KerasLayers, AreRefusedBesideOtherLayers) {
  const auto code = ErrorCode::unsupported;
  EXPECT_TRUE(throws([&] { stacked({layer(4, 3, 5), {zeros({5, 2}), zeros({2})}}); },
                     "arr_3 [5,2] starts no LSTM", code));
  EXPECT_TRUE(throws([&] { stacked({layer(4, 3, 5), layer(4, 7, 5)}); }, "no stack", code));
}

TEST(WeightNorm, IsUndoneInBothFormsAlongAnyAxis) {
  const Tensor x = Weights()({4, 2, 3});
  const Arrays plain = state_dict(4, 3, 5, 1, "rnn.");
  const Tensor want = outputs(load(plain), x);
  const auto norm = [](const Tensor& w, const Axes& axes) {
    return sqrt(reduce_sum(w * w, {axes, axes.rank() > 0}));
  };
  const Tensor w = plain.at("rnn.weight_ih_l0");
  const std::vector<std::pair<std::string, Tensor>> cases{
      {"weight_ih_l0", norm(w, {1})},
      {"weight_ih_l0", norm(w, {0})},
      {"weight_ih_l0", norm(w, {})},
      {"bias_hh_l0", abs(plain.at("rnn.bias_hh_l0"))}};
  for (const auto& [name, g] : cases) {
    for (const bool is_parametrized : {false, true}) {
      Arrays arrays = plain;
      const std::string stem = is_parametrized ? "rnn.parametrizations." + name : "rnn." + name;
      arrays[stem + (is_parametrized ? ".original0" : "_g")] = g;
      arrays[stem + (is_parametrized ? ".original1" : "_v")] = 3 * plain.at("rnn." + name);
      arrays.erase("rnn." + name);
      EXPECT_TRUE(near(outputs(load(arrays), x), want)) << stem;
    }
  }
  Arrays wrong = plain;
  wrong.merge(Arrays{{"rnn.weight_ih_l0_g", w}, {"rnn.weight_ih_l0_v", w}});
  EXPECT_TRUE(throws([&] { load(wrong); }, "weight_ih_l0_g: expected", ErrorCode::bad_file));
}

TEST(WeightDrop, GivesTheRawWeightAndNotItsDroppedCopy) {
  const Arrays plain = state_dict(4, 3, 5, 1, "rnn.module.");
  for (const char* raw : {"rnn.module.weight_hh_l0_raw", "rnn.weight_hh_l0_raw"}) {
    Arrays arrays = plain;
    arrays[raw] = std::exchange(arrays["rnn.module.weight_hh_l0"], zeros({20, 5}));
    EXPECT_EQ(load(arrays).fingerprint(), load(plain).fingerprint());
    for (const char* prefix : {"rnn", "rnn.module", "rnn.module."})
      EXPECT_EQ(load(arrays, {.prefix = prefix}).fingerprint(), load(plain).fingerprint());
    arrays.erase("rnn.module.weight_hh_l0");
    EXPECT_EQ(load(arrays).fingerprint(), load(plain).fingerprint());
  }
}

TEST(PrunedWeights, AreTheOriginalTimesItsMask) {
  Arrays plain = state_dict(4, 3, 5, 1, "");
  Arrays arrays = plain;
  arrays["weight_hh_l0_orig"] = arrays.extract("weight_hh_l0").mapped();
  EXPECT_TRUE(throws([&] { load(arrays); }, "spectral_norm"));
  arrays["weight_hh_l0_mask"] = cast(greater(plain["weight_hh_l0"], 0), DType::float32);
  plain["weight_hh_l0"] = plain["weight_hh_l0"] * arrays["weight_hh_l0_mask"];
  EXPECT_EQ(load(arrays).fingerprint(), load(plain).fingerprint());
}

class WholeModel : public ::testing::Test {
 protected:
  WholeModel() {
    Weights draw;
    arrays_.merge(Arrays{
        {"embed.weight", draw({9, 3})}, {"fc.weight", draw({7, 5})}, {"fc.bias", draw({7})}});
  }

  Tensor by_hand(const Tensor& ids) const {
    const Tensor y =
        outputs(load(arrays_, {.prefix = "rnn"}), gather(arrays_.at("embed.weight"), ids));
    return matmul(y, transpose(arrays_.at("fc.weight"))) + arrays_.at("fc.bias");
  }

  Arrays arrays_ = state_dict(4, 3, 5, 2, "rnn.");
  LoadOptions options_{.embedding = "embed", .head = "fc."};
  Tensor ids_ = reshape(arange(8), {4, 2});
};

TEST_F(WholeModel, RunsByTheOptionsThatItsRefusalNames) {
  EXPECT_TRUE(throws([&] { load(arrays_); }, "--embedding embed --head fc"));
  const Model model = load(arrays_, options_);
  const Model bare = load(arrays_, {.prefix = "rnn"});
  EXPECT_EQ(model.description(),
            "embedding of 9 ids; LSTM, 2 layers, 3 features, 5 units; head of 7 outputs");
  EXPECT_TRUE(near(outputs(model, ids_), by_hand(ids_)));
  EXPECT_EQ(model.cell().spec().state.structure(), bare.cell().spec().state.structure());
  EXPECT_NE(model.fingerprint(), bare.fingerprint());
  EXPECT_NE(model.fingerprint(), load(arrays_, {.prefix = "rnn", .head = "fc"}).fingerprint());
  EXPECT_TRUE(throws([&] { outputs(model, ids_ + 2); }, "9"));
  EXPECT_TRUE(throws([&] { outputs(model, ids_ - 1); }, "-1"));
}

TEST_F(WholeModel, TakesOneStepAsACell) {
  const Cell cell = load(arrays_, options_).cell();
  EXPECT_TRUE(near(cell(unstack(ids_)[0], zero_state(cell, 2)).output, unstack(by_hand(ids_))[0]));
}

TEST_F(WholeModel, WarnsOfTheLayersThatAPrefixLeavesOut) {
  std::string warnings;
  set_log_sink([&](LogLevel, std::string_view text) { warnings += text; }, LogLevel::warning);
  options_.prefix = "rnn";
  load(arrays_, options_);
  EXPECT_EQ(warnings, "");
  arrays_["between.weight"] = zeros({5, 5});
  load(arrays_, options_);
  set_log_sink(nullptr);
  EXPECT_NE(warnings.find("leaves out between.weight"), std::string::npos) << warnings;
}

TEST_F(WholeModel, IgnoresTheIdsOfPadding) {
  const Tensor padded = where(less(ids_, 4), ids_, -100);
  const Tensor y =
      outputs(load(arrays_, options_), padded, {.lengths = full({2}, 2, DType::int64)});
  EXPECT_TRUE(near(slice(y, 0, 0, 2), slice(by_hand(ids_), 0, 0, 2)));
  EXPECT_TRUE(same(slice(y, 0, 2, 4), zeros({2, 2, 7})));
}

TEST_F(WholeModel, StreamsWithTheBitsOfAWholeRun) {
  const Model model = load(arrays_, options_);
  const Tensor whole = outputs(model, ids_);
  Streams streams(model);
  const std::vector<StreamId> one{1};
  streams.open(1);
  for (int t = 0; t < 4; ++t) {
    const auto part = [&](const Tensor& x) { return slice(slice(x, 0, t, t + 1), 1, 1, 2); };
    EXPECT_TRUE(same(streams.step(one, part(ids_)), part(whole)));
  }
}

TEST_F(WholeModel, TakesItsEndsFromOutsideThePrefix) {
  const std::string fingerprint = load(arrays_, options_).fingerprint();
  arrays_.merge(state_dict(3, 2, 2, 1, "other."));
  options_.prefix = "rnn";
  EXPECT_EQ(load(arrays_, options_).fingerprint(), fingerprint);
}

TEST_F(WholeModel, FindsATiedWeightThatSafetensorsLeftOut) {
  ArrayFile file{.arrays = state_dict(3, 4, 4, 1, "rnn.")};
  file.arrays["encoder.weight"] = file.arrays["decoder.weight"] = Weights()({6, 4});
  const LoadOptions options{.embedding = "encoder", .head = "decoder"};
  EXPECT_TRUE(throws([&] { load(file.arrays); }, "whichever decoder, encoder are"));
  const std::string fingerprint = load(file.arrays, options).fingerprint();
  file.arrays.erase("encoder.weight");
  file.metadata["encoder.weight"] = "decoder.weight";
  EXPECT_EQ(Model::load_bytes(to_safetensors(file), options).fingerprint(), fingerprint);
}

TEST_F(WholeModel, RefusesWhatIsNoEmbeddingOrHead) {
  const auto with = [&](const std::string& embedding, const std::string& head) {
    return [=, this] { load(arrays_, {.embedding = embedding, .head = head}); };
  };
  EXPECT_TRUE(throws(with("fc", "embed"), "fc has a bias"));
  EXPECT_TRUE(throws(with("embed", "out"), "out.weight is missing", ErrorCode::bad_file));
  EXPECT_TRUE(throws(with("", "embed"), "expected float32[?,5]", ErrorCode::bad_file));
  EXPECT_TRUE(throws(with("embed", ""), "--head fc"));
  arrays_["norm.weight"] = zeros({5});
  EXPECT_TRUE(throws(with("embed", "fc"), "does not use norm.weight"));
}

}  // namespace
}  // namespace nestrnn::test
