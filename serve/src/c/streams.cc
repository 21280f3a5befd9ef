#include <algorithm>

#include "nestrnn/io/initial_state.h"
#include "serve/src/c/nests.h"
#include "serve/src/stream_file.h"
#include "serve/src/stream_table.h"

using namespace nestrnn;
using namespace nestrnn::internal;
using namespace nestrnn::internal::c;

namespace {

void export_bytes(const ArrayFile& state, void** bytes, size_t* size) {
  void*& out = deref(bytes, "bytes");
  size_t& out_size = deref(size, "size");
  const std::string file = to_safetensors(state);
  out = std::memcpy(::operator new(file.size()), file.data(), file.size());
  out_size = file.size();
}

// `out` is checked first, since `action` may change the streams.
template <class Action>
void report_ids(nestrnn_ids* out, const Action& action) {
  const nestrnn_ids wanted = read_struct(out, "ids");
  const std::span<uint64_t> room = array_of(wanted.ids, wanted.room, "ids");
  const std::vector<StreamId> all = action();
  std::copy_n(all.begin(), std::min(room.size(), all.size()), room.begin());
  if (out != nullptr) out->count = all.size();
}

Nest<Tensor> initial_state_from(const Model& model, const nestrnn_streams_options& options) {
  if (options.initial_state_path != nullptr) {
    require(options.initial_state_count == 0,
            "expected initial_state or initial_state_path, got both");
    return load_initial_state(options.initial_state_path, {.limits = limits_from(options.limits)})
        .values();
  }
  if (options.initial_state_count == 0) return {};
  return nest_from("initial_state", model.cell().spec().state.structure(), options.initial_state,
                   options.initial_state_count);
}

// Calls `run(streams, outputs, inputs, lengths)`.
template <class Run>
nestrnn_status* run_call(nestrnn_streams* streams, const nestrnn_call* call, const Run& run) {
  return guarded([&] {
    Streams& self = deref(streams, "streams").value;
    const nestrnn_call request = read_struct(&deref(call, "call"), "call");
    const Nest<Tensor> inputs = inputs_from(self.model(), request.inputs, request.input_count);
    const Tensor lengths = optional_tensor(request.lengths);
    Nest<Tensor> outputs;
    OutputSlots slots("outputs", self.model().cell().spec().output.structure(), request.outputs,
                      request.output_count, outputs);
    run(self, outputs, inputs, lengths);
    slots.commit();
  });
}

}  // namespace

nestrnn_status* nestrnn_streams_create(const nestrnn_model* model,
                                       const nestrnn_streams_options* options,
                                       nestrnn_streams** streams) {
  return guarded([&] {
    nestrnn_streams*& out = deref(streams, "streams");
    const nestrnn_streams_options from =
        read_struct(options, "options", offsetof(nestrnn_streams_options, reject_nan));
    StreamsOptions settings{.session = session_options_from(from.session),
                            .reject_nan = from.reject_nan != 0};
    set_unless_zero(settings.capacity, from.capacity);
    if (from.idle_timeout_ms != 0)
      settings.idle_timeout = std::chrono::milliseconds(from.idle_timeout_ms);
    const Model& source = deref(model, "model").value;
    settings.initial_state = initial_state_from(source, from);
    out = new nestrnn_streams{Streams(source, settings), limits_from(from.limits)};
  });
}

void nestrnn_streams_free(nestrnn_streams* streams) { delete streams; }

nestrnn_status* nestrnn_streams_open(nestrnn_streams* streams, uint64_t id) {
  return guarded([&] { deref(streams, "streams").value.open(id); });
}

nestrnn_status* nestrnn_streams_close(nestrnn_streams* streams, uint64_t id) {
  return guarded([&] { deref(streams, "streams").value.close(id); });
}

nestrnn_status* nestrnn_streams_reset(nestrnn_streams* streams, uint64_t id) {
  return guarded([&] { deref(streams, "streams").value.reset(id); });
}

nestrnn_status* nestrnn_streams_fork(nestrnn_streams* streams, uint64_t original, uint64_t copy) {
  return guarded([&] { deref(streams, "streams").value.fork(original, copy); });
}

nestrnn_status* nestrnn_streams_contains(const nestrnn_streams* streams, uint64_t id,
                                         int32_t* is_open) {
  return guarded(
      [&] { deref(is_open, "is_open") = deref(streams, "streams").value.contains(id) ? 1 : 0; });
}

nestrnn_status* nestrnn_streams_count_nan(const nestrnn_streams* streams, size_t* count) {
  return guarded([&] { deref(count, "count") = deref(streams, "streams").value.count_nan(); });
}

nestrnn_status* nestrnn_streams_list(const nestrnn_streams* streams, nestrnn_ids* open) {
  return guarded([&] {
    const Streams& self = deref(streams, "streams").value;
    if (open != nullptr && read_struct(open, "ids").room == 0) {
      open->count = self.size();  // without listing them
    } else {
      report_ids(open, [&] { return self.ids(); });
    }
  });
}

nestrnn_status* nestrnn_streams_expire(nestrnn_streams* streams, int64_t idle_ms,
                                       nestrnn_ids* closed) {
  return guarded([&] {
    const std::chrono::milliseconds idle(idle_ms);
    report_ids(closed, [&] { return deref(streams, "streams").value.expire(idle); });
  });
}

nestrnn_status* nestrnn_streams_step(nestrnn_streams* streams, const uint64_t* ids, size_t id_count,
                                     const nestrnn_call* call) {
  return run_call(streams, call, [&](Streams& self, auto& outputs, auto& inputs, auto& lengths) {
    self.step_into(outputs, array_of(ids, id_count, "ids"), inputs, lengths);
  });
}

nestrnn_status* nestrnn_streams_finish(nestrnn_streams* streams, const uint64_t* ids,
                                       size_t id_count, const nestrnn_call* call) {
  return run_call(streams, call, [&](Streams& self, auto& outputs, auto& inputs, auto& lengths) {
    StreamTable::of(self).finish(array_of(ids, id_count, "ids"), inputs, lengths, outputs);
  });
}

nestrnn_status* nestrnn_streams_export(const nestrnn_streams* streams, const uint64_t* ids,
                                       size_t id_count, void** bytes, size_t* size) {
  return guarded([&] {
    export_bytes(deref(streams, "streams").value.export_state(array_of(ids, id_count, "ids")),
                 bytes, size);
  });
}

nestrnn_status* nestrnn_streams_export_all(const nestrnn_streams* streams, void** bytes,
                                           size_t* size) {
  return guarded(
      [&] { export_bytes(deref(streams, "streams").value.export_state(), bytes, size); });
}

nestrnn_status* nestrnn_streams_export_and_close(nestrnn_streams* streams, const uint64_t* ids,
                                                 size_t id_count, void** bytes, size_t* size) {
  return guarded([&] {
    StreamTable& table = StreamTable::of(deref(streams, "streams").value);
    table.take(array_of(ids, id_count, "ids"), [&](const StreamStates& states) {
      export_bytes(to_file(table.model(), states), bytes, size);
    });
  });
}

void nestrnn_bytes_free(void* bytes) { ::operator delete(bytes); }

nestrnn_status* nestrnn_streams_import(nestrnn_streams* streams, const void* bytes, size_t size,
                                       nestrnn_ids* opened) {
  return guarded([&] {
    const ArrayFile file =
        from_safetensors({&deref(static_cast<const char*>(bytes), "bytes"), size},
                         {.limits = deref(streams, "streams").limits});
    report_ids(opened, [&] { return deref(streams, "streams").value.import_state(file); });
  });
}
