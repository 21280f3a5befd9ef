// Where a plan's time goes.
#pragma once

#include <string>
#include <vector>

#include "nestrnn/serve/diagnostics.h"

namespace nestrnn::cli {

class Profile {
 public:
  /// `times` are totals over `frames` frames.
  Profile(std::vector<detail::KernelTime> times, int64_t frames);

  /// A table, with the slowest kernel first.
  std::string text() const;

  /// A JSON array, in the same order.
  std::string json() const;

 private:
  double share(const detail::KernelTime& time) const;
  double microseconds_per_frame(double seconds) const;

  std::vector<detail::KernelTime> times_;
  int64_t frames_;
  double seconds_ = 0;
};

}  // namespace nestrnn::cli
