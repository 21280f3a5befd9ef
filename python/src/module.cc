#include "arrays.h"
#include "bindings.h"
#include "errors.h"
#include "nestrnn/core/version.h"

// NOLINTNEXTLINE(readability-identifier-naming, performance-unnecessary-value-param)
NB_MODULE(_core, module) {
  using namespace nestrnn::python;
  nanobind::set_leak_warnings(false);  // a daemon thread keeps its objects past the end
  import_numpy();
  bind_errors(module);
  bind_device_arrays(module);
  bind_model(module);
  bind_graph(module);
  bind_session(module);
  bind_streams(module);
  bind_batcher(module);
  module.attr("version") = to_str(nestrnn::version());
}
