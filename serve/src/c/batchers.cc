#include <algorithm>
#include <vector>

#include "nestrnn/serve/batcher.h"
#include "serve/src/c/nests.h"

using namespace nestrnn;
using namespace nestrnn::internal;
using namespace nestrnn::internal::c;

struct nestrnn_batcher {  // NOLINT(readability-identifier-naming)
  Model model;
  Batcher value;
};

namespace {

// Calls the C callback. It allocates at submission, because by the time of the answer the stream
// has advanced, and a failure could not be undone.
class Reply {
 public:
  Reply(nestrnn_chunk_callback callback, void* user, StreamId stream, size_t outputs)
      : callback_(callback), user_(user), stream_(stream), tensors_(outputs), pointers_(outputs) {}

  void operator()(Nest<Tensor> output, const std::exception_ptr& error) {
    if (error) {
      nestrnn_status* status = status_of(error);
      const nestrnn_answer answer{sizeof(answer), stream_, status, nullptr, 0};
      callback_(user_, &answer);
      return nestrnn_status_free(status);
    }
    for (size_t i = 0; i < tensors_.size(); ++i) {
      tensors_[i].value = std::move(output.leaves()[i]);
      pointers_[i] = &tensors_[i];
    }
    const nestrnn_answer answer{sizeof(answer), stream_, nullptr, pointers_.data(),
                                pointers_.size()};
    callback_(user_, &answer);
  }

 private:
  nestrnn_chunk_callback callback_;
  void* user_;
  StreamId stream_;
  std::vector<nestrnn_tensor> tensors_;
  std::vector<const nestrnn_tensor*> pointers_;
};

}  // namespace

nestrnn_status* nestrnn_batcher_create(nestrnn_streams* streams,
                                       const nestrnn_batcher_options* options,
                                       nestrnn_batcher** batcher) {
  return guarded([&] {
    nestrnn_batcher*& out = deref(batcher, "batcher");
    const Streams& table = deref(streams, "streams").value;
    const nestrnn_batcher_options from = read_struct(options, "options");
    BatcherOptions settings{.max_wait = std::chrono::microseconds(from.max_wait_us)};
    set_unless_zero(settings.max_batch, from.max_batch);
    set_unless_zero(settings.max_queue, from.max_queue);
    out = new nestrnn_batcher{table.model(), Batcher(table, settings)};
  });
}

nestrnn_status* nestrnn_batcher_shutdown(nestrnn_batcher* batcher) {
  return guarded([&] { deref(batcher, "batcher").value.shutdown(); });
}

void nestrnn_batcher_free(nestrnn_batcher* batcher) { delete batcher; }

nestrnn_status* nestrnn_batcher_submit(nestrnn_batcher* batcher, const nestrnn_chunk* chunk,
                                       nestrnn_chunk_callback callback, void* user) {
  return guarded([&] {
    nestrnn_batcher& self = deref(batcher, "batcher");
    const nestrnn_chunk from = read_struct(&deref(chunk, "chunk"), "chunk");
    self.value.submit(
        {from.stream, inputs_from(self.model, from.inputs, from.input_count), from.starts != 0,
         from.ends != 0},
        Reply(deref(callback, "callback"), user, from.stream, self.model.output_names().size()));
  });
}

nestrnn_status* nestrnn_batcher_cancel(nestrnn_batcher* batcher, uint64_t stream, size_t* count) {
  return guarded([&] {
    const int64_t cancelled = deref(batcher, "batcher").value.cancel(stream);
    if (count != nullptr) *count = cancelled;
  });
}

nestrnn_status* nestrnn_batcher_describe(const nestrnn_batcher* batcher,
                                         nestrnn_batcher_counters* counters) {
  return guarded([&] {
    const BatcherCounters ours = deref(batcher, "batcher").value.counters();
    nestrnn_batcher_counters theirs{0,
                                    ours.queue_depth,
                                    ours.refused,
                                    ours.succeeded,
                                    ours.failed,
                                    ours.cancelled,
                                    ours.batches,
                                    {},
                                    ours.total_latency.count()};
    static_assert(sizeof(theirs.latency_buckets) == sizeof(ours.latency_buckets));
    std::ranges::copy(ours.latency_buckets, theirs.latency_buckets);
    write_struct(theirs, counters, "counters");
  });
}
