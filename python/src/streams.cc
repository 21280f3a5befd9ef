#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "errors.h"
#include "nests.h"
#include "stream_handles.h"

namespace nestrnn::python {
namespace {

using Handles = std::vector<const StreamHandle*>;
using Reservation = HandleTable::Reservation;

std::shared_ptr<HandleTable> make_table(const Model& model, int64_t capacity,
                                        Milliseconds idle_timeout, nb::handle initial_state,
                                        int threads, Milliseconds time_limit, bool reject_nan) {
  Loans loans;
  const StreamsOptions options{capacity, to_duration(idle_timeout),
                               read_state(model, initial_state, loans),
                               session_options(threads, time_limit), reject_nan};
  return without_gil([&] { return std::make_shared<HandleTable>(Streams(model, options)); });
}

nb::object step(HandleTable& table, const Handles& handles, nb::handle inputs, nb::handle lengths,
                bool finishes) {
  Streams& streams = table.streams();
  Loans loans(streams.model().device());
  const Nest<Tensor> chunks = read_inputs(streams.model(), inputs, Leading::steps_and_batch, loans);
  const Tensor steps = read_lengths(lengths, loans);
  return to_python(without_gil([&] {
                     const Reservation reservation(table, handles);
                     const std::vector<StreamId>& ids = reservation.ids();
                     const Nest<Tensor> batch = to_device(chunks, streams.model());
                     return finishes ? streams.finish(ids, batch, steps)
                                     : streams.step(ids, batch, steps);
                   }),
                   nb::none(), loans.has_device_arrays());
}

nb::bytes export_state(HandleTable& table, const std::optional<Handles>& handles) {
  const std::string file = without_gil([&] {
    const Streams& streams = table.streams();
    return to_safetensors(handles ? streams.export_state(Reservation(table, *handles).ids())
                                  : streams.export_state());
  });
  return nb::bytes(file.data(), file.size());
}

nb::bytes export_and_close(HandleTable& table, const Handles& handles) {
  const std::string file = without_gil([&] {
    const Reservation reservation(table, handles);
    std::string bytes = to_safetensors(table.streams().export_and_close(reservation.ids()));
    for (const StreamHandle* handle : handles) handle->close();
    return bytes;
  });
  return nb::bytes(file.data(), file.size());
}

nb::list import_state(HandleTable& table, const nb::bytes& file) {
  const std::string_view bytes(file.c_str(), file.size());
  nb::list all;
  for (StreamHandle& handle :
       without_gil([&] { return table.import_state(from_safetensors(bytes)); }))
    all.append(nb::cast(std::move(handle)));
  return all;
}

}  // namespace

void bind_streams(nb::module_& module) {
  const auto any = nb::arg().none();
  const nb::arg given;
  nb::class_<StreamHandle>(module, "StreamHandle")
      .def_prop_ro("id", &StreamHandle::id)
      .def("close", [](const StreamHandle& handle) { without_gil([&] { handle.close(); }); });

  nb::class_<HandleTable>(module, "Streams")
      .def_static("make", make_table, given, given, any, any, given, any, given)
      .def("open", [](HandleTable& table,
                      StreamId id) { return without_gil([&] { return table.open(id); }); })
      .def("fork",
           [](HandleTable& table, const StreamHandle& original, StreamId id) {
             return without_gil([&] { return table.fork(original, id); });
           })
      .def("reset",
           [](HandleTable& table, const StreamHandle& handle) {
             without_gil(
                 [&] { table.streams().reset(Reservation(table, Handles{&handle}).ids()[0]); });
           })
      .def("expire",
           [](HandleTable& table, int64_t idle) {
             return without_gil(
                 [&] { return table.streams().expire(std::chrono::milliseconds(idle)); });
           })
      .def("ids",
           [](HandleTable& table) { return without_gil([&] { return table.streams().ids(); }); })
      .def("size",
           [](HandleTable& table) { return without_gil([&] { return table.streams().size(); }); })
      .def("count_nan",
           [](HandleTable& table) {
             return without_gil([&] { return table.streams().count_nan(); });
           })
      .def("step", step, given, any, any, given)
      .def("export_state", export_state, any)
      .def("export_and_close", export_and_close)
      .def("import_state", import_state);
}

}  // namespace nestrnn::python
