#include "graph/internal/profile.h"

namespace nestrnn::internal::graph {
namespace {

constinit thread_local Profile* current_profile = nullptr;

}  // namespace

Profile::Profile() : outer_(std::exchange(current_profile, this)) {}
Profile::~Profile() { current_profile = outer_; }
Profile* Profile::current() { return current_profile; }

void Profile::Timer::start(const void* key, std::string_view kernel,
                           std::span<const std::string_view> nodes, int64_t lanes) {
  std::vector<Entry>& entries = profile_->entries_;
  auto found = profile_->indices_.find({key, lanes});
  if (found == profile_->indices_.end()) {
    entries.push_back({std::string(kernel), {nodes.begin(), nodes.end()}, lanes});
    found = profile_->indices_.emplace(std::pair(key, lanes), entries.size() - 1).first;
  }
  entry_ = found->second;
  start_ = std::chrono::steady_clock::now();
}

void Profile::Timer::stop() const {
  Entry& entry = profile_->entries_[entry_];
  entry.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  ++entry.calls;
}

}  // namespace nestrnn::internal::graph
