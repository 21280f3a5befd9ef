#include "gil.h"

#include <chrono>
#include <thread>

#include <unistd.h>

namespace nestrnn::python {
namespace {

// Before 3.14, Python ends a daemon thread that asks for the GIL during shutdown by unwinding its
// stack, which aborts the process in the first noexcept frame. Parking it is what 3.14 does.
class ParkIfUnwound {
 public:
  ParkIfUnwound() = default;
  ParkIfUnwound(const ParkIfUnwound&) = delete;
  ParkIfUnwound& operator=(const ParkIfUnwound&) = delete;
  ~ParkIfUnwound() {
    if (has_returned_) return;
    while (true) ::pause();
  }

  void dismiss() { has_returned_ = true; }

 private:
  bool has_returned_ = false;
};

}  // namespace

void Activity::wait_until_idle() const {
  while (count_ > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void restore_thread(PyThreadState* state) {
  ParkIfUnwound guard;
  PyEval_RestoreThread(state);
  guard.dismiss();
}

nb::object call(nb::handle function, std::initializer_list<PyObject*> arguments) {
  ParkIfUnwound guard;
  PyObject* result =
      PyObject_Vectorcall(function.ptr(), arguments.begin(), arguments.size(), nullptr);
  guard.dismiss();
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

}  // namespace nestrnn::python
