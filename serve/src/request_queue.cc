#include "serve/src/request_queue.h"

#include <algorithm>

namespace nestrnn::internal {

void RequestQueue::push(Requests& one) {
  const auto [place, is_first] = behind_.try_emplace(one.front().chunk.stream);
  Requests& line = is_first ? ready_ : place->second;
  line.splice(line.end(), one);
  ++size_;
}

Requests RequestQueue::take_ready(int64_t most) noexcept {
  Requests taken;
  Requests next;
  while (!ready_.empty() && std::ssize(taken) < most) {
    const auto place = behind_.find(ready_.front().chunk.stream);
    taken.splice(taken.end(), ready_, ready_.begin());
    if (place->second.empty()) {
      behind_.erase(place);
    } else {
      next.splice(next.end(), place->second, place->second.begin());
    }
  }
  // Those that move up go to the back, so that a stream with a backlog takes turns with the others.
  ready_.splice(ready_.end(), next);
  size_ -= std::ssize(taken);
  return taken;
}

Requests RequestQueue::take_all_of(StreamId stream) noexcept {
  const auto place = behind_.find(stream);
  if (place == behind_.end()) return {};
  Requests taken = std::move(place->second);
  behind_.erase(place);
  const auto is_its = [&](const Request& request) { return request.chunk.stream == stream; };
  taken.splice(taken.begin(), ready_, std::ranges::find_if(ready_, is_its));
  size_ -= std::ssize(taken);
  return taken;
}

}  // namespace nestrnn::internal
