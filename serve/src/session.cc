#include "core/internal/budgets.h"
#include "core/internal/check.h"
#include "graph/internal/call_limits.h"
#include "serve/src/session_impl.h"

namespace nestrnn {
namespace internal {

SessionImpl::SessionImpl(const Model& model, const SessionOptions& options)
    : cell_(model.cell()), cuda_stream_(options.cuda_stream), time_limit_(options.time_limit) {
  with_context("Session", [&] { check_thread_count(options.threads); });
  if (options.threads > 1) workspace_.pool = std::make_unique<ThreadPool>(options.threads);
  workspace_.serves_a_host = true;
  workspace_.leave_compiling_to_caller(cell_);
}

void SessionImpl::prepare_plan(const Nest<Tensor>& inputs) const {
  const Deadline deadline(graph::time_to_compile(time_limit_));
  internal::prepare_plan(cell_, inputs);
}

void SessionImpl::prepare_for_chunk(const Nest<Tensor>& chunk, Device device) const {
  const Deadline deadline(graph::time_to_compile(time_limit_));
  internal::prepare_for_chunk(cell_, chunk, device);
}

template <class Work>
void SessionImpl::run_call(const Nest<Tensor>& inputs, const Work& work) {
  const LargeBlocks::Use use(blocks_);
  const Deadline deadline(time_limit_);
  const std::span<const Tensor> leaves = inputs.leaves();
  const Device device = !leaves.empty() && leaves[0].defined() ? leaves[0].device() : Device::cpu();
  if (device.is_cpu()) return work();
  if (device != queue_device_) {
    queue_ = cuda_backend(device.index()).make_queue(cuda_stream_);
    queue_device_ = device;
  }
  queue_->run(work);
}

void SessionImpl::run_into(RnnResult& result, const Nest<Tensor>& inputs,
                           const RnnOptions& options) {
  run_call(inputs, [&] { run_rnn(cell_, inputs, options, workspace_, result); });
}

void SessionImpl::run_flushed(RnnResult& result, const Nest<Tensor>& inputs,
                              const Nest<Tensor>& state,
                              const std::function<FlushedBatch()>& prepare) {
  run_call(inputs, [&] {
    const FlushedBatch batch = prepare();
    run_rnn(cell_, batch.inputs, {.lengths = batch.lengths, .initial_state = state}, workspace_,
            result);
  });
}

bool SessionImpl::run_on_rows(RnnResult& result, const Nest<Tensor>& inputs, const Tensor& lengths,
                              const graph::StateRows& state) {
  bool has_run = false;
  run_call(inputs, [&] {
    has_run = internal::run_on_rows(cell_, inputs, lengths, state, workspace_, result);
  });
  return has_run;
}

}  // namespace internal

struct Session::Impl : internal::SessionImpl {
  using SessionImpl::SessionImpl;
};

Session::Session(const Model& model, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(model, options)) {}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

RnnResult Session::run(const Nest<Tensor>& inputs, const RnnOptions& options) {
  RnnResult result;
  run_into(result, inputs, options);
  return result;
}

void Session::run_into(RnnResult& result, const Nest<Tensor>& inputs, const RnnOptions& options) {
  internal::require(impl_ != nullptr, "this Session was moved from");
  impl_->prepare_plan(inputs);
  impl_->run_into(result, inputs, options);
}

}  // namespace nestrnn
