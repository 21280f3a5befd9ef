// Leaving and re-entering the interpreter.
#pragma once

#include <atomic>
#include <initializer_list>

#include <nanobind/nanobind.h>

namespace nestrnn::python {

namespace nb = nanobind;

/// Counts work that goes on without the GIL, which a fork or an exit has to wait for.
class Activity {
 public:
  class Scope {
   public:
    explicit Scope(Activity& activity) : activity_(activity) { ++activity.count_; }
    ~Scope() { --activity_.count_; }
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    Activity& activity_;
  };

  /// The caller must hold the GIL, so that no new work starts.
  void wait_until_idle() const;

 private:
  std::atomic<int> count_ = 0;
};

/// `submissions` counts calls that queue a chunk in a batcher, and `computations` all other calls.
inline constinit Activity submissions;
inline constinit Activity computations;

/// Takes the GIL again. A daemon thread that comes back after the interpreter has ended blocks here
/// forever.
void restore_thread(PyThreadState* state);

/// Calls a Python function, with the same guard for daemon threads.
nb::object call(nb::handle function, std::initializer_list<PyObject*> arguments);

/// `work` must touch no Python object.
template <class Work>
auto without_gil(const Work& work, Activity& activity = computations) {
  struct Restorer {
    PyThreadState* state = nullptr;
    ~Restorer() { restore_thread(state); }
  } restorer;
  const Activity::Scope scope(activity);
  restorer.state = PyEval_SaveThread();
  return work();
}

}  // namespace nestrnn::python
