// The bodies of KServe v2, with Triton's extensions for sequences and binary data.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "nestrnn/serve/batcher.h"

namespace nestrnn::server {

inline constexpr auto kJsonLengthHeader = "Inference-Header-Content-Length";

struct Reply {
  int status = 200;
  std::string body{};
  std::string content_type = "application/json";
  std::optional<size_t> json_length{};  // where binary data follows
};

struct RequestedOutput {
  size_t leaf;
  bool binary;
};

struct Inference {
  std::optional<std::string> id;
  std::string sequence;  // empty for a stateless request
  Chunk chunk;           // the caller sets its stream id
  std::vector<RequestedOutput> outputs;
};

/// `json_length` is the header's text, which is empty if the whole body is JSON.
Inference read_inference(const Model& model, std::string_view body, std::string_view json_length);

Reply inference_reply(const std::string& name, const Model& model, const Inference& inference,
                      const Nest<Tensor>& output);
Reply server_metadata();
Reply model_metadata(const std::string& name, const Model& model);
Reply error_reply(int status, std::string_view message);

}  // namespace nestrnn::server
