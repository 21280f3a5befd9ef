#include "http.h"

#include <csignal>
#include <stdexcept>
#include <thread>

#include <fmt/format.h>

#include "connections.h"

namespace nestrnn::server {
namespace {

constexpr auto kAnyPath = R"([\s\S]*)";

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  return signals;
}

void send(const Reply& reply, httplib::Response& response) {
  response.status = reply.status;
  if (reply.json_length) response.set_header(kJsonLengthHeader, std::to_string(*reply.json_length));
  response.set_content(reply.body, reply.content_type);
}

// The body is still unread, so the connection is of no more use.
void send_and_close(const Reply& reply, httplib::Response& response) {
  BoundedServer::drop_body();
  response.set_header("Connection", "close");
  send(reply, response);
}

bool has_body(const httplib::Request& request) {
  return request.has_header("Transfer-Encoding") ||
         request.get_header_value("Content-Length").find_first_not_of('0') != std::string::npos;
}

void add_routes(httplib::Server& server, Service& service, size_t limit) {
  const auto handle = [&service](const httplib::Request& request, std::string_view body) {
    BoundedServer::keep_connection();
    return service.handle({request.method == "HEAD" ? "GET" : request.method, request.path, body,
                           request.get_header_value(kJsonLengthHeader)});
  };
  // The limit applies to the decompressed bytes, as they arrive.
  const auto with_body = [=](const httplib::Request& request, httplib::Response& response,
                             const httplib::ContentReader& read) {
    std::string body;
    bool fits = true;
    const bool is_whole = read([&](const char* data, size_t size) {
      fits = size <= limit - body.size();
      if (fits) body.append(data, size);
      return fits;
    });
    if (is_whole) return send(handle(request, body), response);
    send_and_close(!fits ? error_reply(413, fmt::format("the request is over {} bytes", limit))
                         : error_reply(400, "the body could not be read"),
                   response);
  };
  server.Post(kAnyPath, with_body).Delete(kAnyPath, with_body);
  server.Get(kAnyPath, [=](const httplib::Request& request, httplib::Response& response) {
    send(handle(request, ""), response);
  });
  server.set_pre_routing_handler([](const httplib::Request& request, httplib::Response& response) {
    const std::string& method = request.method;
    if (method != "GET" && method != "HEAD" && method != "POST" && method != "DELETE") {
      send_and_close(error_reply(405, "expected GET, POST or DELETE"), response);
    } else if (request.is_multipart_form_data()) {
      send_and_close(error_reply(415, "expected JSON or binary data, got a form"), response);
    } else if (method != "POST" && has_body(request)) {
      send_and_close(error_reply(400, "only POST takes a body"), response);
    } else if (method == "POST" && BoundedServer::is_overflow()) {
      send_and_close(error_reply(503, "there are too many connections"), response);
    } else {
      return httplib::Server::HandlerResponse::Unhandled;
    }
    return httplib::Server::HandlerResponse::Handled;
  });
}

int bind(httplib::Server& server, const HttpOptions& options) {
  // By default httplib would share a port with another server, and streams would land on either.
  const auto listener = std::make_shared<int>();
  server.set_socket_options([listener](int socket) {
    const int yes = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    *listener = socket;
  });
  int port = options.port;
  if (port == 0) {
    port = server.bind_to_any_port(options.host);
  } else if (!server.bind_to_port(options.host, port)) {
    port = -1;
  }
  if (port < 0) {
    throw std::runtime_error(
        fmt::format("can't listen on {}:{}; is it in use?", options.host, options.port));
  }
  ::listen(*listener, SOMAXCONN);  // httplib's backlog is 5
  return port;
}

}  // namespace

void block_stop_signals() {
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

void serve(Service& service, const HttpOptions& options) {
  BoundedServer server(options);
  add_routes(server, service, options.max_request_bytes);
  fmt::print("listening on http://{}:{}\n", options.host, bind(server, options));
  std::fflush(stdout);

  std::atomic<bool> has_ended = false;
  std::thread listener([&] {
    server.listen_after_bind();
    has_ended = true;
    ::kill(::getpid(), SIGTERM);  // in case it ended by itself
  });
  const sigset_t signals = stop_signals();
  int signal = 0;
  sigwait(&signals, &signal);
  service.drain();
  server.stop_reading();
  // A server that has not begun to run ignores `stop`.
  while (!server.is_running() && !has_ended) std::this_thread::yield();
  if (!has_ended) server.stop();
  listener.join();
}

}  // namespace nestrnn::server
