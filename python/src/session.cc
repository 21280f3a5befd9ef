#include "nestrnn/serve/session.h"

#include <mutex>

#include <nanobind/stl/optional.h>

#include "bindings.h"
#include "nests.h"

namespace nestrnn::python {
namespace {

// Python's threads expect to be able to share any object, so a mutex serialises their calls.
class SharedSession {
 public:
  SharedSession(const Model& model, int threads, Milliseconds time_limit)
      : model_(model), session_(model, session_options(threads, time_limit)) {}

  nb::tuple run(nb::handle inputs, nb::handle state, nb::handle lengths, nb::handle mask,
                bool time_major, bool reverse) {
    Loans loans(model_.device());
    const Nest<Tensor> sequences = read_inputs(
        model_, inputs, time_major ? Leading::steps_and_batch : Leading::batch_and_steps, loans);
    RnnOptions options{read_lengths(lengths, loans), read_state(model_, state, loans), time_major,
                       reverse,
                       mask.is_none() ? Tensor() : loans.borrow(mask, DType::boolean, "mask")};
    RnnResult result = without_gil([&] {
      options.initial_state = to_device(std::move(options.initial_state), model_);
      if (options.mask.defined()) options.mask = options.mask.to(model_.device());
      const std::scoped_lock lock(mutex_);
      return session_.run(to_device(sequences, model_), options);
    });
    return nb::make_tuple(
        to_python(std::move(result.outputs), nb::none(), loans.has_device_arrays()),
        to_python(std::move(result.state), state, loans.has_device_arrays()));
  }

 private:
  Model model_;
  std::mutex mutex_;
  Session session_;
};

}  // namespace

void bind_session(nb::module_& module) {
  const auto any = nb::arg().none();
  nb::class_<SharedSession>(module, "Session")
      .def(nb::init<const Model&, int, Milliseconds>(), nb::arg(), nb::arg(), any)
      .def("run", &SharedSession::run, any, any, any, any, nb::arg(), nb::arg());
}

}  // namespace nestrnn::python
