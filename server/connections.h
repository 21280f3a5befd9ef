// httplib bounds neither a request's headers nor its time, and reads a refused body as the next
// request. So this server reads its sockets itself, and leaves HTTP to httplib.
// It supports two httplib APIs: 0.11, and the versions that define CPPHTTPLIB_VERSION_NUM.
#pragma once

#include <atomic>

#include <httplib.h>

#include "http.h"

namespace nestrnn::server {

class BoundedServer final : public httplib::Server {
 public:
  explicit BoundedServer(HttpOptions options);

  /// Stops reading from every connection. Answers still go out.
  void stop_reading() { is_stopping_ = true; }

  /// For a handler: whether its connection is over the limit, and so gets only this request.
  static bool is_overflow();

  /// For a handler: the whole request has been read, so another may follow it.
  static void keep_connection();

  /// For a handler: the answer ends the connection, and no more is read from it.
  static void drop_body();

 private:
  bool process_and_close_socket(int socket) override;

  HttpOptions options_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<size_t> connections_ = 0;
};

}  // namespace nestrnn::server
