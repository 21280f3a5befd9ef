#include "serve/src/request_queue.h"

#include <algorithm>

namespace nestrnn::internal {

void RequestQueue::push(Requests& single) {
  const auto [backlog, is_first] = backlogs_.try_emplace(single.front().chunk.stream);
  Requests& destination = is_first ? ready_ : backlog->second;
  destination.splice(destination.end(), single);
  ++size_;
}

Requests RequestQueue::take_ready(int64_t max_count) noexcept {
  Requests taken;
  Requests next;
  while (!ready_.empty() && std::ssize(taken) < max_count) {
    const auto backlog = backlogs_.find(ready_.front().chunk.stream);
    taken.splice(taken.end(), ready_, ready_.begin());
    if (backlog->second.empty()) {
      backlogs_.erase(backlog);
    } else {
      next.splice(next.end(), backlog->second, backlog->second.begin());
    }
  }
  // Newly ready requests go to the back, so that a stream with a backlog can't starve the others.
  ready_.splice(ready_.end(), next);
  size_ -= std::ssize(taken);
  return taken;
}

Requests RequestQueue::take_all_of(StreamId stream) noexcept {
  const auto backlog = backlogs_.find(stream);
  if (backlog == backlogs_.end()) return {};
  Requests taken = std::move(backlog->second);
  backlogs_.erase(backlog);
  const auto is_of_stream = [&](const Request& request) { return request.chunk.stream == stream; };
  taken.splice(taken.begin(), ready_, std::ranges::find_if(ready_, is_of_stream));
  size_ -= std::ssize(taken);
  return taken;
}

}  // namespace nestrnn::internal
