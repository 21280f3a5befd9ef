#pragma once

#include "job.h"
#include "nestrnn/io/graph.h"

namespace nestrnn::cli {

/// Feeds a graph `frames`, each [frames, ...] or a starting state, and gives its outputs as
/// [frames, ...], with any delay taken out. `keeps_state` keeps the file's own state outputs too.
Arrays stream_frames(const Graph& graph, Arrays frames, const JobArguments& arguments,
                     bool keeps_state);

/// Says so if the graph forgets something from frame to frame.
void warn_of_lost_state(const Graph& graph);

}  // namespace nestrnn::cli
