#pragma once

#include "job.h"
#include "nestrnn/io/graph.h"

namespace nestrnn::cli {

/// Loads the graph, and refuses flags that apply only to files of weights.
Graph load_graph(const JobArguments& arguments);

/// Refuses a flag that is for graphs, unless the file is an ONNX graph.
void require_graph(const std::string& flag, const std::string& path, const LoadOptions& options);

GraphRunOptions graph_run_options(const JobArguments& arguments);

/// For a graph that is streamed with no state pairs.
void warn_of_no_state();

/// The arrays of the input file, in the graph's dtypes and on its device. A bare npy is the graph's
/// one input. Arrays that are named as outputs are dropped, so that one run's file can start the
/// next.
Arrays read_graph_inputs(const Graph& graph, const JobArguments& arguments);

bool is_state_input(const Graph& graph, const std::string& name);

std::unique_ptr<Job> make_graph_job(const JobArguments& arguments);

}  // namespace nestrnn::cli
