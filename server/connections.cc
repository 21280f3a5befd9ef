#include "connections.h"

#include <algorithm>
#include <array>
#include <chrono>

#include <poll.h>

namespace nestrnn::server {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr size_t kMaxHeaderBytes = 32 << 10;
constexpr size_t kOverflowThreads = 8;
constexpr auto kHeaderTimeout = 5s;  // and so the keep-alive timeout too
constexpr auto kOverflowTimeout = 200ms;
constexpr auto kBodyTimeout = 30s;
constexpr auto kWriteTimeout = 10s;

thread_local bool overflows = false;
thread_local bool stays_open = false;
thread_local bool is_refused = false;

class Connection final : public httplib::Stream {
 public:
  Connection(int socket, const std::atomic<bool>& is_stopping)
      : socket_(socket), is_stopping_(is_stopping) {}

  // Reads fail after this many bytes, or after this time.
  void set_read_limits(size_t bytes, Clock::duration time) {
    bytes_left_ = bytes;
    read_deadline_ = Clock::now() + time;
  }

  ssize_t read(char* to, size_t size) override {
    is_writing_ = false;  // "100 Continue" comes before the body, and is not the answer
    if (bytes_left_ == 0) return -1;
    if (unread_.empty()) {
      const ssize_t got = is_readable() ? ::recv(socket_, buffer_.data(), buffer_.size(), 0) : -1;
      if (got <= 0) return got;
      unread_ = {buffer_.data(), static_cast<size_t>(got)};
    }
    const size_t count = unread_.copy(to, std::min(size, bytes_left_));
    unread_.remove_prefix(count);
    bytes_left_ -= count;
    return static_cast<ssize_t>(count);
  }

  ssize_t write(const char* from, size_t size) override {
    if (!std::exchange(is_writing_, true)) write_deadline_ = Clock::now() + kWriteTimeout;
    if (is_refused) bytes_left_ = 0;  // or httplib would wait for the rest of the body
    for (size_t sent = 0; sent < size;) {
      const ssize_t count =
          wait_for(POLLOUT) ? ::send(socket_, from + sent, size - sent, MSG_DONTWAIT | MSG_NOSIGNAL)
                            : -1;
      if (count < 0) return -1;
      sent += count;
    }
    return static_cast<ssize_t>(size);
  }

  bool is_readable() const override { return !unread_.empty() || wait_for(POLLIN); }
#ifdef CPPHTTPLIB_VERSION_NUM
  bool wait_readable() const override { return is_readable(); }
  bool wait_writable() const override { return wait_for(POLLOUT); }
  time_t duration() const override { return 0; }
#else
  bool is_writable() const override { return wait_for(POLLOUT); }
#endif
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  int socket() const override { return socket_; }

  // Closing with input unread would reset the connection, and the client might lose its answer.
  void close() {
    ::shutdown(socket_, SHUT_WR);
    read_deadline_ = Clock::now() + kOverflowTimeout;
    while (wait_for(POLLIN) && ::recv(socket_, buffer_.data(), buffer_.size(), 0) > 0) {
    }
    ::close(socket_);
  }

 private:
  bool wait_for(int16_t event) const {
    // httplib may ask whether it can write before it starts to.
    const Clock::time_point write_deadline =
        is_writing_ ? write_deadline_ : Clock::now() + kWriteTimeout;
    const Clock::time_point deadline = event == POLLIN ? read_deadline_ : write_deadline;
    for (pollfd watched{socket_, event, 0};
         Clock::now() < deadline && (event != POLLIN || !is_stopping_);) {
      if (::poll(&watched, 1, 100) > 0) return true;
    }
    return false;
  }

  int socket_;
  const std::atomic<bool>& is_stopping_;
  std::array<char, 16384> buffer_{};
  std::string_view unread_;
  size_t bytes_left_ = 0;
  Clock::time_point read_deadline_;
  Clock::time_point write_deadline_;
  bool is_writing_ = false;
};

}  // namespace

BoundedServer::BoundedServer(HttpOptions options) : options_(std::move(options)) {
  new_task_queue = [this] {
    return new httplib::ThreadPool(options_.connections + kOverflowThreads);
  };
  set_tcp_nodelay(true);
  set_payload_max_length(SIZE_MAX);  // the routes have their own limit, and say so
}

bool BoundedServer::is_overflow() { return overflows; }

void BoundedServer::keep_connection() { stays_open = !overflows; }

void BoundedServer::drop_body() { is_refused = true; }

bool BoundedServer::process_and_close_socket(int socket) {
  overflows = ++connections_ > options_.connections;
  Connection connection(socket, is_stopping_);
  const auto after_headers = [&](httplib::Request& request) {
    // With ranges, an answer could be cut, or repeated, after its stream has advanced.
    request.ranges.clear();
    connection.set_read_limits(options_.max_request_bytes + kMaxHeaderBytes,
                               overflows ? kOverflowTimeout : kBodyTimeout);
  };
  for (bool keep_alive = true; keep_alive;) {
    connection.set_read_limits(kMaxHeaderBytes, overflows ? kOverflowTimeout : kHeaderTimeout);
    bool client_closes = stays_open = is_refused = false;
#ifdef CPPHTTPLIB_VERSION_NUM
    keep_alive = process_request(connection, "", 0, "", 0, overflows, client_closes, after_headers);
#else
    keep_alive = process_request(connection, overflows, client_closes, after_headers);
#endif
    keep_alive = keep_alive && stays_open && !client_closes;
  }
  --connections_;
  connection.close();
  return true;
}

}  // namespace nestrnn::server
