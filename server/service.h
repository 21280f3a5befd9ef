#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "protocol.h"
#include "shards.h"

namespace nestrnn::server {

struct Request {
  std::string_view method;
  std::string_view path;
  std::string_view body{};
  std::string_view json_length{};  // the header's text
};

/// The routes of one model. Any thread may call it.
class Service {
 public:
  /// `shards` must outlive it.
  Service(std::string name, Shards& shards, const Limits& limits = {});

  Reply handle(const Request& request);

  /// Answers the queued chunks. From then on the server is not ready, and refuses new chunks.
  void drain();

 private:
  Reply route(const Request& request);
  Reply route_model(const Request& request, std::string_view rest);
  Reply readiness() const;
  Reply infer(const Request& request);

  std::string name_;
  Limits limits_;  // for imported state
  Shards& shards_;
  std::atomic<bool> draining_ = false;
  std::atomic<uint64_t> stateless_requests_ = 0;
};

}  // namespace nestrnn::server
