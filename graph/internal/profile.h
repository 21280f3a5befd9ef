#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace nestrnn::internal::graph {

/// While a Profile exists, it adds up the time of each kernel that this thread runs.
class Profile {
 public:
  struct Entry {
    std::string kernel;
    std::vector<std::string> nodes;
    int64_t lanes;
    int64_t calls = 0;
    double seconds = 0;
  };

  /// Times its scope, unless the profile is null. `key` and `lanes` identify the kernel.
  class Timer {
   public:
    Timer(Profile* profile, const void* key, std::string_view kernel,
          std::span<const std::string_view> nodes, int64_t lanes)
        : profile_(profile) {
      if (profile != nullptr) start(key, kernel, nodes, lanes);
    }
    ~Timer() {
      if (profile_ != nullptr) stop();
    }
    Timer(const Timer&) = delete;
    Timer& operator=(const Timer&) = delete;

   private:
    void start(const void* key, std::string_view kernel, std::span<const std::string_view> nodes,
               int64_t lanes);
    void stop() const;

    Profile* profile_;
    size_t entry_ = 0;
    std::chrono::steady_clock::time_point start_;
  };

  Profile();
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  /// This thread's innermost profile, or null.
  static Profile* current();

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  Profile* outer_;
  std::vector<Entry> entries_;
  std::map<std::pair<const void*, int64_t>, size_t> indices_;
};

}  // namespace nestrnn::internal::graph
