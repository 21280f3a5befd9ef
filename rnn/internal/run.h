// The one way in to a whole-sequence run, for the loops and for sessions.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/internal/packed.h"
#include "core/internal/thread_pool.h"
#include "nestrnn/rnn/loops.h"

namespace nestrnn::internal {

/// The checked lengths of a batch, on the host.
class Lengths {
 public:
  /// `lengths` may be undefined. It reuses its memory.
  void assign(const Tensor& lengths, int64_t steps, int64_t batch);

  int64_t steps() const { return steps_; }
  int64_t batch() const { return batch_; }
  int64_t shortest() const { return rows_.empty() ? steps_ : rows_.back().length; }
  int64_t longest() const { return rows_.empty() ? steps_ : rows_.front().length; }

  /// Longest first; none if every row has all the steps.
  std::span<const RowLength> rows() const { return rows_; }

  /// int64 [B].
  Tensor to_tensor(Device device) const;

 private:
  int64_t steps_ = 0;
  int64_t batch_ = 0;
  std::vector<RowLength> rows_;
};

/// What a run needs beside its arguments. One that is kept makes later runs free of allocation.
struct Workspace {
  Lengths lengths;
  Tensor scratch;
  int64_t turn = 0;                  // counts the runs
  std::unique_ptr<ThreadPool> pool;  // null for the calling thread alone
};

/// `dynamic_rnn`, into `result`: see `Session::run_into`.
void run_rnn(const Cell& cell, const Nest<Tensor>& inputs, const RnnOptions& options,
             Workspace& workspace, RnnResult& result);

}  // namespace nestrnn::internal
