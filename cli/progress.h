#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>

#include <fmt/format.h>
#include <unistd.h>

namespace nestrnn::cli {

/// A bar on standard error, if that is a terminal. The destructor erases it.
class Progress {
 public:
  explicit Progress(int64_t total) : total_(total) {}
  ~Progress() {
    if (is_shown_) std::fputs("\r\x1b[K", stderr);
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void advance(const std::string& note) {
    constexpr int64_t kWidth = 30;
    ++done_;
    if (!is_shown_ || Clock::now() < next_drawing_) return;
    next_drawing_ = Clock::now() + kInterval;
    fmt::print(stderr, "\r[{:<{}}] {:3}%  {}\x1b[K", std::string(kWidth * done_ / total_, '#'),
               kWidth, 100 * done_ / total_, note);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{100};

  int64_t total_;
  int64_t done_ = 0;
  bool is_shown_ = isatty(STDERR_FILENO) != 0;
  Clock::time_point next_drawing_ = Clock::now() + kInterval;  // so that short work shows none
};

}  // namespace nestrnn::cli
