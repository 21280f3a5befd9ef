#include "nestrnn/serve/session.h"

#include "core/internal/check.h"
#include "rnn/internal/run.h"

namespace nestrnn {

using internal::require;

struct Session::Impl {
  Cell cell;
  internal::Workspace workspace{};
};

Session::Session(const Model& model, const SessionOptions& options)
    : impl_(std::make_unique<Impl>(Impl{model.cell()})) {
  constexpr int kMostThreads = 1024;
  require(options.threads >= 1 && options.threads <= kMostThreads,
          "Session: expected 1 to {} threads, got {}", kMostThreads, options.threads);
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
  internal::run_rnn(impl_->cell, inputs, options, impl_->workspace, result);
}

}  // namespace nestrnn
