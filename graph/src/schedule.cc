#include "graph/src/schedule.h"

#include "core/internal/budgets.h"
#include "core/internal/check.h"
#include "graph/internal/profile.h"

namespace nestrnn::internal::graph {

void Schedule::run(const Context& context) const {
  const bool has_deadline = Deadline::time_left().has_value();
  Profile* const profile = Profile::current();
  for (const Kernel& kernel : kernels) {
    try {
      if (has_deadline) Deadline::check();
      // A branch's own kernels are timed.
      const Profile::Timer timer(kernel.branches.empty() ? profile : nullptr, &kernel, kernel.name,
                                 kernel.nodes, lanes);
      kernel.run(context);
    } catch (const Error& error) {
      if (kernel.nodes.empty()) throw;
      fail(error.code(), "{}: {}", kernel.nodes.back(), error.what());
    }
  }
}

}  // namespace nestrnn::internal::graph
