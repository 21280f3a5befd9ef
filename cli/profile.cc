#include "profile.h"

#include <algorithm>
#include <functional>

#include "text.h"

namespace nestrnn::cli {
namespace {

using detail::KernelTime;

// Once escaped, the text is valid UTF-8 with no controls, so only quotes and backslashes remain to
// escape.
std::string json_string(std::string_view text) {
  std::string result = "\"";
  for (const char letter : escaped(text)) {
    if (letter == '"' || letter == '\\') result += '\\';
    result += letter;
  }
  return result + '"';
}

}  // namespace

Profile::Profile(std::vector<KernelTime> times, int64_t frames)
    : times_(std::move(times)), frames_(frames) {
  std::ranges::sort(times_, std::greater(), &KernelTime::seconds);
  for (const KernelTime& time : times_) seconds_ += time.seconds;
}

double Profile::share(const KernelTime& time) const {
  return seconds_ > 0 ? time.seconds / seconds_ : 0;
}

double Profile::microseconds_per_frame(double seconds) const {
  return seconds * 1e6 / static_cast<double>(frames_);
}

std::string Profile::text() const {
  if (times_.empty()) return "no plan ran, so there are no kernels to list: see inspect --plan\n";
  std::string text = fmt::format(
      "time by kernel, on one thread, {:.3f} µs a frame in all:\n"
      "  share  µs a frame  tile  kernel: nodes\n",
      microseconds_per_frame(seconds_));
  for (const KernelTime& time : times_) {
    const std::string label = fmt::format("{}{}{}", time.kernel, time.nodes.empty() ? "" : ": ",
                                          fmt::join(time.nodes, ", "));
    text += fmt::format("{:6.1f}%  {:10.3f}  {:4}  {}\n", 100 * share(time),
                        microseconds_per_frame(time.seconds), time.streams, escaped(label));
  }
  return text;
}

std::string Profile::json() const {
  std::vector<std::string> items;
  items.reserve(times_.size());
  for (const KernelTime& time : times_) {
    std::vector<std::string> nodes(time.nodes.size());
    std::ranges::transform(time.nodes, nodes.begin(), json_string);
    items.push_back(fmt::format(
        R"({{"kernel": {}, "share": {:.4f}, "us_per_frame": {:.4f}, "tile": {}, "nodes": [{}]}})",
        json_string(time.kernel), share(time), microseconds_per_frame(time.seconds), time.streams,
        fmt::join(nodes, ", ")));
  }
  return fmt::format("[{}]", fmt::join(items, ", "));
}

}  // namespace nestrnn::cli
