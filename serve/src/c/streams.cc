#include <algorithm>

#include "nestrnn/io/initial_state.h"
#include "serve/src/c/nests.h"

using namespace nestrnn;
using namespace nestrnn::internal;
using namespace nestrnn::internal::c;

namespace {

void hand_over(const ArrayFile& state, void** bytes, size_t* size) {
  void*& place = given(bytes, "bytes");
  size_t& place_for_size = given(size, "size");
  const std::string file = to_safetensors(state);
  place = std::memcpy(::operator new(file.size()), file.data(), file.size());
  place_for_size = file.size();
}

}  // namespace

nestrnn_status* nestrnn_streams_create(const nestrnn_model* model,
                                       const nestrnn_streams_options* options,
                                       nestrnn_streams** streams) {
  return guarded([&] {
    nestrnn_streams*& place = given(streams, "streams");
    const nestrnn_streams_options from = read_struct(options, "options");
    StreamsOptions settings{.session = session_options_from(from.session)};
    set_unless_zero(settings.capacity, from.capacity);
    if (from.idle_timeout_ms != 0)
      settings.idle_timeout = std::chrono::milliseconds(from.idle_timeout_ms);
    if (from.initial_state_path != nullptr)
      settings.initial_state = load_initial_state(from.initial_state_path).values();
    place = new nestrnn_streams{Streams(given(model, "model").value, settings)};
  });
}

void nestrnn_streams_free(nestrnn_streams* streams) { delete streams; }

nestrnn_status* nestrnn_streams_open(nestrnn_streams* streams, uint64_t id) {
  return guarded([&] { given(streams, "streams").value.open(id); });
}

nestrnn_status* nestrnn_streams_close(nestrnn_streams* streams, uint64_t id) {
  return guarded([&] { given(streams, "streams").value.close(id); });
}

nestrnn_status* nestrnn_streams_reset(nestrnn_streams* streams, uint64_t id) {
  return guarded([&] { given(streams, "streams").value.reset(id); });
}

nestrnn_status* nestrnn_streams_fork(nestrnn_streams* streams, uint64_t original, uint64_t copy) {
  return guarded([&] { given(streams, "streams").value.fork(original, copy); });
}

nestrnn_status* nestrnn_streams_list(const nestrnn_streams* streams, uint64_t* ids, size_t room,
                                     int64_t* count) {
  return guarded([&] {
    const Streams& it = given(streams, "streams").value;
    if (room == 0) return set_count(count, it.size());
    const std::vector<StreamId> all = it.ids();
    std::copy_n(all.begin(), std::min(room, all.size()), &given(ids, "ids"));
    set_count(count, std::ssize(all));
  });
}

nestrnn_status* nestrnn_streams_expire(nestrnn_streams* streams, int64_t idle_ms, int64_t* count) {
  return guarded([&] {
    const std::chrono::milliseconds idle(idle_ms);
    set_count(count, std::ssize(given(streams, "streams").value.expire(idle)));
  });
}

nestrnn_status* nestrnn_streams_step(nestrnn_streams* streams, const uint64_t* ids, size_t id_count,
                                     const nestrnn_call* call) {
  return guarded([&] {
    Streams& it = given(streams, "streams").value;
    const nestrnn_call request = read_struct(&given(call, "call"), "call");
    const Nest<Tensor> inputs = inputs_from(it.model(), request.inputs, request.input_count);
    const Tensor lengths = optional_tensor(request.lengths);
    Nest<Tensor> outputs;
    Places places("outputs", it.model().cell().spec().output.structure(), request.outputs,
                  request.output_count, outputs);
    it.step_into(outputs, array_of(ids, id_count, "ids"), inputs, lengths);
    places.commit();
  });
}

nestrnn_status* nestrnn_streams_export(const nestrnn_streams* streams, const uint64_t* ids,
                                       size_t id_count, void** bytes, size_t* size) {
  return guarded([&] {
    hand_over(given(streams, "streams").value.export_state(array_of(ids, id_count, "ids")), bytes,
              size);
  });
}

nestrnn_status* nestrnn_streams_export_all(const nestrnn_streams* streams, void** bytes,
                                           size_t* size) {
  return guarded([&] { hand_over(given(streams, "streams").value.export_state(), bytes, size); });
}

void nestrnn_bytes_free(void* bytes) { ::operator delete(bytes); }

nestrnn_status* nestrnn_streams_import(nestrnn_streams* streams, const void* bytes, size_t size,
                                       int64_t* count) {
  return guarded([&] {
    const ArrayFile file =
        from_safetensors({&given(static_cast<const char*>(bytes), "bytes"), size});
    set_count(count, std::ssize(given(streams, "streams").value.import_state(file)));
  });
}
