#pragma once

#include <string>

#include "nestrnn/serve/batcher.h"

namespace nestrnn::server {

/// In Prometheus's text format. No label comes from outside, so none needs escaping.
std::string metrics_text(const BatcherCounters& counters, int64_t open_streams,
                         int64_t nan_streams);

}  // namespace nestrnn::server
