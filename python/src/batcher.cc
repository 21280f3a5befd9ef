#include "nestrnn/serve/batcher.h"

#include <set>

#include <nanobind/stl/shared_ptr.h>
#include <pthread.h>

#include "bindings.h"
#include "errors.h"
#include "mailbox.h"
#include "nestrnn/core/layout.h"
#include "nests.h"
#include "stream_handles.h"

namespace nestrnn::python {
namespace {

// The kind of input that a caller submits, as numbered in _batcher.py.
enum class Kind : uint8_t { frame, chunk, last_chunk };

// A Batcher whose thread starts on first use, and stops before a fork, which would lose the thread.
// Its members are guarded by the GIL.
class RestartingBatcher {
 public:
  RestartingBatcher(HandleTable& table, int64_t max_batch, int64_t max_wait_us, int64_t max_queue)
      : table_(table.shared_from_this()),
        options_{max_batch, std::chrono::microseconds(max_wait_us), max_queue} {
    running();  // which checks the options
    all().insert(this);
  }
  ~RestartingBatcher() {
    all().erase(this);
    abandon();
  }
  RestartingBatcher(const RestartingBatcher&) = delete;
  RestartingBatcher& operator=(const RestartingBatcher&) = delete;

  void post(const StreamHandle& stream, nb::handle input, Kind kind,
            const std::shared_ptr<Mailbox>& mailbox, uint64_t ticket) {
    const auto answers = std::make_shared<std::list<Answer>>(1, Answer{ticket});
    submit(stream, input, kind,
           [answers, to = mailbox](Nest<Tensor> output, std::exception_ptr error) {
             answers->front().output = std::move(output);
             answers->front().error = std::move(error);
             to->post(*answers);
           });
  }

  nb::object wait_for(const StreamHandle& stream, nb::handle input, Kind kind) {
    const auto promise = std::make_shared<std::promise<Nest<Tensor>>>();
    std::future<Nest<Tensor>> answer = promise->get_future();
    submit(stream, input, kind, [promise](Nest<Tensor> output, const std::exception_ptr& error) {
      error ? promise->set_exception(error) : promise->set_value(std::move(output));
    });
    const auto wait = [&] { return answer.wait_for(std::chrono::milliseconds(50)); };
    while (without_gil(wait) != std::future_status::ready) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    return to_python(answer.get());
  }

  nb::tuple counters() const {
    const BatcherCounters now = batcher_ != nullptr ? batcher_->counters() : BatcherCounters();
    return nb::make_tuple(now.queue_depth, past_.succeeded + now.succeeded,
                          past_.failed + now.failed, past_.refused + now.refused,
                          past_.batches + now.batches);
  }

  // After this no thread is in the library, so a child gets every table whole and unlocked.
  static void prepare_for_fork() {
    if (PyGILState_Check() == 0) return;  // such a child can't go on in Python
    submissions.wait_until_idle();
    for (RestartingBatcher* batcher : all()) batcher->stop();
    computations.wait_until_idle();
  }

  // No thread may compute while the library's globals are destroyed.
  static void prepare_for_exit() {
    submissions.wait_until_idle();
    for (RestartingBatcher* batcher : all()) batcher->abandon();
    computations.wait_until_idle();
  }

 private:
  static std::set<RestartingBatcher*>& all() {
    static std::set<RestartingBatcher*> batchers;
    return batchers;
  }

  Batcher& running() {
    if (batcher_ == nullptr) batcher_ = std::make_unique<Batcher>(table_->streams(), options_);
    return *batcher_;
  }

  template <class Deliver>
  void submit(const StreamHandle& stream, nb::handle input, Kind kind, const Deliver& deliver) {
    Loans loans;
    Chunk chunk{.stream = stream.id(),
                .input = read_inputs(table_->streams().model(), input,
                                     kind == Kind::frame ? Leading::none : Leading::steps, loans),
                .ends = kind == Kind::last_chunk};
    // This object joins the batcher's thread before it lets go of the table.
    const auto callback = [deliver, kind, table = table_.get(), id = stream.id()](
                              Nest<Tensor> output, std::exception_ptr error) {
      table->end_chunk(id);
      try {
        for (Tensor& leaf : output.leaves()) {
          if (kind == Kind::frame && !error) leaf = squeeze(leaf, 0);
        }
      } catch (...) {
        error = std::current_exception();
      }
      deliver(std::move(output), std::move(error));
    };
    Batcher& batcher = running();
    const auto hand_in = [&] {
      table_->begin_chunk(stream);
      try {
        batcher.submit(std::move(chunk), callback);
      } catch (...) {
        table_->end_chunk(stream.id());
        throw;
      }
    };
    without_gil(hand_in, submissions);
  }

  // Stops the thread after it has run the queued chunks.
  void stop() {
    if (batcher_ == nullptr) return;
    batcher_->shutdown();
    const BatcherCounters last = std::exchange(batcher_, nullptr)->counters();
    past_.succeeded += last.succeeded;
    past_.failed += last.failed;
    past_.refused += last.refused;
    past_.batches += last.batches;
  }

  // Cancels the queued chunks, since nobody is left to take their answers, and stops the thread.
  void abandon() noexcept {
    if (batcher_ == nullptr) return;
    try {
      for (const StreamId id : table_->ids_with_chunks()) batcher_->cancel(id);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the rest then run
    }
    batcher_ = nullptr;
  }

  std::shared_ptr<HandleTable> table_;
  BatcherOptions options_;
  std::unique_ptr<Batcher> batcher_;
  BatcherCounters past_;  // of the threads that have stopped
};

// Callbacks share the mailbox without the GIL, so Python's object only points to it.
struct SharedMailbox {
  std::shared_ptr<Mailbox> box = std::make_shared<Mailbox>();
};

// A list of (ticket, output, exception), where either output or exception is None.
nb::list take_answers(const SharedMailbox& mailbox) {
  nb::list all;
  for (auto& [ticket, output, error] : mailbox.box->take()) {
    all.append(error ? nb::make_tuple(ticket, nb::none(), to_exception(error))
                     : nb::make_tuple(ticket, to_python(std::move(output)), nb::none()));
  }
  return all;
}

}  // namespace

void bind_batcher(nb::module_& module) {
  const auto any = nb::arg().none();
  const nb::arg given;
  nb::class_<SharedMailbox>(module, "Mailbox")
      .def(nb::init<>())
      .def("fileno", [](const SharedMailbox& mailbox) { return mailbox.box->descriptor(); })
      .def("take", take_answers);

  const auto post = [](RestartingBatcher& batcher, const StreamHandle& stream, nb::handle input,
                       int kind, const SharedMailbox& mailbox, uint64_t ticket) {
    batcher.post(stream, input, static_cast<Kind>(kind), mailbox.box, ticket);
  };
  const auto wait_for = [](RestartingBatcher& batcher, const StreamHandle& stream, nb::handle input,
                           int kind) {
    return batcher.wait_for(stream, input, static_cast<Kind>(kind));
  };
  nb::class_<RestartingBatcher>(module, "Batcher")
      .def(nb::init<HandleTable&, int64_t, int64_t, int64_t>())
      .def("post", post, given, any, given, given, given)
      .def("wait_for", wait_for, given, any, given)
      .def("counters", &RestartingBatcher::counters);

  ::pthread_atfork(RestartingBatcher::prepare_for_fork, nullptr, nullptr);
  Py_AtExit(RestartingBatcher::prepare_for_exit);
}

}  // namespace nestrnn::python
