#include "serve/c_handles.h"

namespace nestrnn::test {
namespace {

TEST(CLoading, TakesBytesAndTellsTheirMetadata) {
  const std::string bytes = to_safetensors(
      {.arrays = state_dict(3, 3, 5), .metadata = {{"rate", "16000"}, {"by", "me"}}});
  CModel model;
  EXPECT_TRUE(gives(nestrnn_model_load_bytes(nullptr, 4, nullptr, &model.get),
                    NESTRNN_ERROR_INVALID_ARGUMENT, "bytes"));
  EXPECT_TRUE(gives(nestrnn_model_load_bytes(nullptr, 0, nullptr, &model.get),
                    NESTRNN_ERROR_BAD_FILE, "empty"));
  ASSERT_TRUE(ok(nestrnn_model_load_bytes(bytes.data(), bytes.size(), nullptr, &model.get)));
  nestrnn_metadata_info info{};
  info.struct_size = sizeof(info);
  ASSERT_TRUE(ok(nestrnn_model_metadata(model.get, &info)));
  EXPECT_STREQ(info.producer_name, "");
  ASSERT_EQ(info.property_count, 2);
  EXPECT_STREQ(info.property_keys[1], "rate");
  EXPECT_STREQ(info.property_values[1], "16000");
}

TEST(CLoading, StreamsIdsThroughAnEmbeddingAndAHead) {
  Arrays arrays = state_dict(3, 3, 5, 1, "rnn.");
  arrays.merge(Arrays{{"embed.weight", Weights()({9, 3})}, {"fc.weight", Weights()({2, 5})}});
  const std::string bytes = to_safetensors({.arrays = arrays});
  nestrnn_load_options options{};
  options.struct_size = sizeof(options);
  options.embedding = "embed";
  options.head = "fc";
  CModel model;
  CStreams streams;
  ASSERT_TRUE(ok(nestrnn_model_load_bytes(bytes.data(), bytes.size(), &options, &model.get)));
  ASSERT_TRUE(ok(nestrnn_streams_create(model.get, nullptr, &streams.get)));
  const uint64_t stream = 7;
  ASSERT_TRUE(ok(nestrnn_streams_open(streams.get, stream)));

  std::vector<int64_t> ids{8, 0, 3};
  const Shape shape{3, 1};
  CTensor input;
  CTensor output;
  ASSERT_TRUE(ok(nestrnn_tensor_borrow(ids.data(), NESTRNN_DTYPE_INT64, shape.begin(), 2,
                                       NESTRNN_DEVICE_CPU, &input.get)));
  const nestrnn_call call = call_of(input, output);
  ASSERT_TRUE(ok(nestrnn_streams_step(streams.get, &stream, 1, &call)));
  Session session(Model::load_bytes(bytes, {.embedding = "embed", .head = "fc"}));
  EXPECT_TRUE(same(floats_in(output.get), session.run(Tensor::of<int64_t>(ids, shape)).outputs));
}

}  // namespace
}  // namespace nestrnn::test
