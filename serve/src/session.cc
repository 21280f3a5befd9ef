#include "nestrnn/serve/session.h"

#include "core/internal/backend.h"
#include "core/internal/budgets.h"
#include "core/internal/check.h"
#include "core/internal/large_blocks.h"
#include "rnn/internal/run.h"

namespace nestrnn {

using internal::require;

struct Session::Impl {
  Cell cell;
  std::optional<void*> cuda_stream;
  std::optional<std::chrono::milliseconds> time_limit;
  std::unique_ptr<internal::DeviceQueue> queue{};  // for the GPU of the last call that used one
  Device queue_device{};
  internal::Workspace workspace{};
  internal::LargeBlocks blocks{};
};

Session::Session(const Model& model, const SessionOptions& options)
    : impl_(new Impl{model.cell(), options.cuda_stream, options.time_limit}) {
  constexpr int kMostThreads = 1024;
  require(options.threads >= 1 && options.threads <= kMostThreads,
          "Session: expected 1 to {} threads, got {}", kMostThreads, options.threads);
  impl_->workspace.serves_a_host = true;
  if (options.threads > 1) {
    impl_->workspace.pool = std::make_unique<internal::ThreadPool>(options.threads);
  }
}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

RnnResult Session::run(const Nest<Tensor>& inputs, const RnnOptions& options) {
  RnnResult result;
  run_into(result, inputs, options);
  return result;
}

void Session::run_into(RnnResult& result, const Nest<Tensor>& inputs, const RnnOptions& options) {
  require(impl_ != nullptr, "this Session was moved from");
  const internal::LargeBlocks::Use use(impl_->blocks);
  const internal::Deadline deadline(impl_->time_limit);
  const auto work = [&] {
    internal::run_rnn(impl_->cell, inputs, options, impl_->workspace, result);
  };
  const std::span<const Tensor> leaves = inputs.leaves();
  const Device device = !leaves.empty() && leaves[0].defined() ? leaves[0].device() : Device::cpu();
  if (device.is_cpu()) return work();
  if (device != impl_->queue_device) {
    impl_->queue = internal::cuda_backend(device.index()).make_queue(impl_->cuda_stream);
    impl_->queue_device = device;
  }
  impl_->queue->run(work);
}

}  // namespace nestrnn
