#include "nestrnn/serve/model.h"

#include "arrays.h"
#include "bindings.h"
#include "loading.h"
#include "nests.h"

namespace nestrnn::python {
namespace {

// For one stream, so without the batch axis.
nb::dict describe_leaves(const std::vector<std::string>& names, const Nest<TensorSpec>& specs) {
  nb::dict all;
  for (size_t i = 0; const TensorSpec& spec : specs.leaves())
    all[to_str(names[i++])] = describe(TensorSpec(spec.shape().without_axis(0), spec.dtype()));
  return all;
}

nb::dict describe_timing(const Timing& timing) {
  nb::dict inputs;
  for (const auto& [name, axis] : timing.inputs) inputs[to_str(name)] = axis;
  nb::dict outputs;
  for (const auto& [name, output] : timing.outputs)
    outputs[to_str(name)] = nb::make_tuple(output.axis, output.delay, output.extra);
  nb::dict all;
  all["inputs"] = inputs;
  all["outputs"] = outputs;
  all["chunk_multiple"] = timing.chunk_multiple;
  all["delay"] = timing.delay;
  return all;
}

nb::dict describe_model(const Model& model) {
  const CellSpec& spec = model.cell().spec();
  nb::dict all;
  all["description"] = to_str(model.description());
  all["fingerprint"] = to_str(model.fingerprint());
  all["inputs"] = describe_leaves(model.input_names(), spec.input.value_or(tuple<TensorSpec>()));
  all["outputs"] = describe_leaves(model.output_names(), spec.output);
  all["state"] = describe_leaves(model.state_names(), spec.state);
  all["metadata"] = describe(model.metadata());
  all["timing"] = describe_timing(model.timing());
  return all;
}

// A checked copy of each input [steps, ...], for a chunk that will run in another process.
nb::tuple copy_chunk(const Model& model, nb::handle inputs, bool is_frame) {
  Loans loans;
  const Nest<Tensor> chunk =
      read_inputs(model, inputs, is_frame ? Leading::none : Leading::steps, loans);
  nb::list copies;
  for (const Tensor& leaf : chunk.leaves()) copies.append(to_array(leaf.clone()));
  return nb::tuple(copies);
}

}  // namespace

void bind_model(nb::module_& module) {
  nb::class_<Model>(module, "Model")
      .def_static("load", load<Model>)
      .def("describe", describe_model)
      .def("copy_chunk", copy_chunk, nb::arg().none(), nb::arg());
}

}  // namespace nestrnn::python
