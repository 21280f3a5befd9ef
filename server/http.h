#pragma once

#include <cstddef>
#include <string>

#include "service.h"

namespace nestrnn::server {

struct HttpOptions {
  std::string host = "127.0.0.1";
  int port = 8000;  // 0 for any that is free
  size_t connections = 128;
  size_t max_request_bytes = size_t{16} << 20;
};

/// To be called before any thread starts, so that none of them takes the signals.
void block_stop_signals();

/// Prints the address, and serves until SIGTERM or SIGINT. Returns once every request is answered.
void serve(Service& service, const HttpOptions& options);

}  // namespace nestrnn::server
