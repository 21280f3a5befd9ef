// Streams that the release exported go on as they did there.
#include <algorithm>

#include "stream_cases.h"

namespace nestrnn::test {
namespace {

// The files came from one CPU, and kernels round differently on another.
constexpr double kRounding = 1e-5;

class ReleasedStreams : public ::testing::TestWithParam<StreamCase> {
 protected:
  Tensors state_now() const {
    Arrays state = streams_.export_state(ids_).arrays;
    state.erase("nestrnn.streams.ids");
    return as_nest(state);
  }

  Model model_ = Model::load(GetParam().model, GetParam().options);
  ArrayFile exported_ = read_arrays(release_file(GetParam().name, "streams.safetensors"));
  Tensors later_ = load_nest(release_file(GetParam().name, "later.safetensors"));
  Streams streams_{model_};
  std::vector<StreamId> ids_;
};

TEST_P(ReleasedStreams, KeepTheirFingerprintAndStateNames) {
  EXPECT_EQ(model_.fingerprint(), exported_.metadata.at("nestrnn.streams.model"));
  const Structure state = later_["state"].structure();
  std::vector<std::string> names(state.size());
  for (size_t i = 0; i < names.size(); ++i) names[i] = state.key(i);
  EXPECT_EQ(model_.state_names(), names);
}

TEST_P(ReleasedStreams, AreExportedAgainAsTheyCame) {
  ids_ = streams_.import_state(exported_);
  const ArrayFile again = streams_.export_state(ids_);
  EXPECT_TRUE(same(as_nest(again.arrays), as_nest(exported_.arrays)));
  EXPECT_EQ(again.metadata, exported_.metadata);
}

TEST_P(ReleasedStreams, GoOnInOneChunk) {
  ids_ = streams_.import_state(exported_);
  EXPECT_TRUE(near(streams_.step(ids_, later_["inputs"]), later_["outputs"], kRounding));
  EXPECT_TRUE(near(state_now(), later_["state"], kRounding));
}

TEST_P(ReleasedStreams, GoOnFrameByFrame) {
  ids_ = streams_.import_state(exported_);
  const Tensors inputs = later_["inputs"];
  for (int64_t t = 0; t < inputs.leaves()[0].shape(0); ++t) {
    const auto frame = [t](const Tensor& all) { return slice(all, 0, t, t + 1); };
    EXPECT_TRUE(near(streams_.step(ids_, map_structure(frame, inputs)),
                     map_structure(frame, later_["outputs"]), kRounding))
        << "frame " << t;
  }
  EXPECT_TRUE(near(state_now(), later_["state"], kRounding));
}

std::string name_of(const ::testing::TestParamInfo<StreamCase>& info) {
  std::string name = info.param.name;
  std::ranges::replace(name, '-', '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Graphs, ReleasedStreams, ::testing::ValuesIn(stream_cases()), name_of);

}  // namespace
}  // namespace nestrnn::test
