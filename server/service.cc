#include "service.h"

#include <charconv>

#include <fmt/format.h>

#include "metrics.h"
#include "nestrnn/core/error.h"
#include "tensors.h"

namespace nestrnn::server {
namespace {

// A sequence id that is a number below 2^63 is used as the stream id. The top two bits tag the
// other streams: those of hashed sequence ids, and those of stateless requests.
constexpr StreamId kHashedTag = StreamId{2} << 62;
constexpr StreamId kStatelessTag = StreamId{3} << 62;

StreamId stream_of(std::string_view sequence) {
  StreamId number = 0;
  std::from_chars(sequence.begin(), sequence.end(), number);
  if (number < kHashedTag && std::to_string(number) == sequence) return number;
  StreamId hash = 0xCBF29CE484222325;  // FNV-1a, which is the same in every process
  for (const char letter : sequence) hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001B3;
  return kHashedTag | ((hash ^ (hash >> 62)) & ~kStatelessTag);
}

// Calls `action(stream)`. In errors it replaces the stream id, which the client may not know, with
// the sequence id.
template <class Action>
Reply as_sequence(std::string_view sequence, const Action& action) {
  const StreamId stream = stream_of(sequence);
  try {
    return action(stream);
  } catch (const Error& error) {
    std::string message = error.what();
    const std::string number = fmt::format("stream {}", stream);
    if (const size_t at = message.find(number); at != std::string::npos)
      message.replace(at, number.size(), fmt::format("sequence {:.200}", sequence));
    throw Error(error.code(), message);
  }
}

int status_for(ErrorCode code) {
  switch (code) {
    case ErrorCode::not_found: return 404;
    case ErrorCode::already_exists: return 409;
    case ErrorCode::overloaded: return 429;
    case ErrorCode::cancelled:
    case ErrorCode::out_of_memory: return 503;
    case ErrorCode::io:
    case ErrorCode::device: return 500;
    default: return 400;
  }
}

bool consume_prefix(std::string_view& text, std::string_view prefix) {
  const bool has_it = text.starts_with(prefix);
  if (has_it) text.remove_prefix(prefix.size());
  return has_it;
}

Reply no_route(const Request& request) {
  return error_reply(404, fmt::format("there is no {:.10} {:.200}", request.method, request.path));
}

}  // namespace

Service::Service(std::string name, Shards& shards, const Limits& limits)
    : name_(std::move(name)), limits_(limits), shards_(shards) {}

void Service::drain() {
  draining_ = true;
  shards_.shutdown();
}

Reply Service::handle(const Request& request) {
  try {
    return route(request);
  } catch (const Error& error) {
    return error_reply(status_for(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return error_reply(503, "out of memory");
  }
}

Reply Service::readiness() const {
  return draining_ ? error_reply(503, "the server is shutting down")
                   : Reply{200, R"({"ready":true})"};
}

Reply Service::route(const Request& request) {
  std::string_view path = request.path;
  if (consume_prefix(path, "/v2/models/" + name_)) {
    consume_prefix(path, "/versions/1");
    return route_model(request, path);
  }
  if (request.method != "GET") return no_route(request);
  if (path == "/v2") return server_metadata();
  if (path == "/v2/health/live") return {200, R"({"live":true})"};
  if (path == "/v2/health/ready") return readiness();
  if (path == "/metrics")
    return {200, metrics_text(shards_.counters(), shards_.size(), shards_.count_nan()),
            "text/plain; version=0.0.4"};
  return no_route(request);
}

Reply Service::route_model(const Request& request, std::string_view rest) {
  const std::string_view method = request.method;
  if (method == "GET" && rest.empty()) return model_metadata(name_, shards_.model());
  if (method == "GET" && rest == "/ready") return readiness();
  if (method == "POST" && rest == "/infer") return infer(request);
  if (method == "POST" && rest == "/sequences") {
    if (draining_) return readiness();
    const size_t count = shards_.import_state(from_safetensors(request.body, {.limits = limits_}));
    return {200, fmt::format(R"({{"imported":{}}})", count)};
  }
  if (!consume_prefix(rest, "/sequences/")) return no_route(request);
  if (method != "GET" && method != "DELETE") return no_route(request);
  return as_sequence(rest, [&](StreamId stream) -> Reply {
    if (method == "GET")
      return {200, to_safetensors(shards_.export_state(stream)), "application/octet-stream"};
    shards_.close(stream);
    return {200, "{}"};
  });
}

Reply Service::infer(const Request& request) {
  Inference inference = read_inference(shards_.model(), request.body, request.json_length);
  const auto run = [&](StreamId stream) {
    inference.chunk.stream = stream;
    return inference_reply(name_, shards_.model(), inference, shards_.run(inference.chunk));
  };
  if (!inference.sequence.empty()) return as_sequence(inference.sequence, run);
  inference.chunk.starts = inference.chunk.ends = true;
  return run(kStatelessTag | stateless_requests_++);
}

}  // namespace nestrnn::server
