#pragma once

#include <string>
#include <vector>

#include "job.h"
#include "nestrnn/serve/streams.h"

namespace nestrnn::cli {

/// A server's load: many open streams, of which each batch takes the next few in a shuffled order.
/// Every stream is fed the input file, which holds one stream's input.
class LiveStreams {
 public:
  LiveStreams(const JobArguments& arguments, int64_t batch);

  void step();

  const std::string& description() const { return streams_.model().description(); }
  int64_t open_streams() const { return open_; }

  /// A frame is one call of a graph, or one step of weights, for one stream.
  int64_t frames_in_batch() const { return batch_ * inputs_.leaves()[0].shape(0); }

 private:
  struct OneStream;

  LiveStreams(const JobArguments& arguments, int64_t batch, const OneStream& one);

  static OneStream read_for_graph(const JobArguments& arguments);
  static OneStream read_for_weights(const JobArguments& arguments);

  int64_t batch_;
  int64_t open_;
  Streams streams_;
  std::vector<StreamId> order_;  // with its start repeated, so that a batch can wrap around
  int64_t next_ = 0;
  Nest<Tensor> inputs_;
  Nest<Tensor> outputs_;
};

}  // namespace nestrnn::cli
