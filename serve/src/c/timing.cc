#include "serve/src/c/boundary.h"

using namespace nestrnn;
using namespace nestrnn::internal;
using namespace nestrnn::internal::c;

nestrnn_status* nestrnn_model_timing(const nestrnn_model* model, nestrnn_timing_info* info) {
  return guarded([&] {
    const Timing& timing = deref(model, "model").value.timing();
    write_struct({0, timing.chunk_multiple, timing.delay}, info, "info");
  });
}

nestrnn_status* nestrnn_model_leaf_timing(const nestrnn_model* model, int32_t role, size_t index,
                                          nestrnn_leaf_timing_info* info) {
  return guarded([&] {
    const Model& source = deref(model, "model").value;
    const bool is_input = role == NESTRNN_ROLE_INPUT;
    require(is_input || role == NESTRNN_ROLE_OUTPUT,
            "expected the role of an input or an output, got {}", role);
    const std::vector<std::string>& names = is_input ? source.input_names() : source.output_names();
    require(index < names.size(), "expected an index below {}, got {}", names.size(), index);
    const Timing& timing = source.timing();
    const std::string& name = names[index];
    OutputTiming leaf{.axis = -1};
    if (is_input && timing.inputs.contains(name)) leaf.axis = timing.inputs.at(name);
    if (!is_input && timing.outputs.contains(name)) leaf = timing.outputs.at(name);
    write_struct({0, leaf.axis, leaf.delay, leaf.extra}, info, "info");
  });
}

nestrnn_status* nestrnn_model_uncarried(const nestrnn_model* model, size_t index,
                                        const char** sentence) {
  return guarded([&] {
    const std::vector<std::string>& all = deref(model, "model").value.uncarried();
    deref(sentence, "sentence") = index < all.size() ? all[index].c_str() : nullptr;
  });
}
