#include "job.h"

#include "nestrnn/core/elementwise.h"
#include "nestrnn/core/error.h"
#include "nestrnn/nest/algorithms.h"
#include "text.h"

namespace nestrnn::cli {
namespace {

[[noreturn]] void refuse(const std::string& message) {
  throw Error(ErrorCode::invalid_argument, message);
}

// Undefined if there is none.
Tensor take(Arrays& arrays, const std::string& name) {
  const auto node = arrays.extract(name);
  return node ? node.mapped() : Tensor();
}

// Floats of any width will do.
bool fits(const Shape& shape, const Tensor& array) {
  return is_floating(array.dtype()) && TensorSpec(shape, array.dtype()).accepts(array);
}

}  // namespace

Job::Job(const JobArguments& arguments)
    : model_(Model::load(arguments.model_path, arguments.load)),
      session_(model_, {.threads = arguments.threads}),
      options_{.time_major = !arguments.batch_major} {
  ArrayFile file = read_arrays(arguments.input_path);
  if (file.format == FileFormat::npy) file.arrays = {{"input", file.arrays.begin()->second}};
  try {
    take_inputs(std::move(file.arrays), arguments.load.device);
    run();  // what only the run can judge, such as the lengths, is still about this file
  } catch (const Error& error) {
    throw Error(error.code(), arguments.input_path + ": " + error.what());
  }
}

void Job::take_inputs(Arrays arrays, Device device) {
  const CellSpec& spec = model_.cell().spec();
  if (!arrays.contains("input")) refuse("expected an array named input, got " + names_of(arrays));
  const Tensor input = take(arrays, "input");
  const int64_t features = spec.input.value().leaf().shape()[1];
  if (!fits({kUnknown, kUnknown, features}, input)) {
    refuse(fmt::format("input: expected floats [{}, {} features], got {}",
                       options_.time_major ? "steps, batch" : "batch, steps", features,
                       brief(input)));
  }
  input_ = cast(input, DType::float32).to(device);
  options_.lengths = take(arrays, "lengths");

  const int64_t batch = input.shape(options_.time_major ? 1 : 0);
  std::vector<Tensor> state;
  for (const std::string& name : model_.state_names()) {
    const Shape shape{batch, spec.state.leaves()[state.size()].shape()[1]};
    const Tensor leaf = take(arrays, name);
    if (leaf.defined() && !fits(shape, leaf)) {
      refuse(fmt::format("{}: expected {} for an input of {} rows, got {}", name,
                         to_string(TensorSpec(shape)), batch, brief(leaf)));
    }
    state.push_back(leaf.defined() ? cast(leaf, DType::float32).to(device) : leaf);
  }
  options_.initial_state = pack_sequence_as(spec.state, std::move(state));

  arrays.erase("output");  // so that one run's file, with an input added, can start the next
  if (!arrays.empty()) {
    refuse(fmt::format("the model has no use for {}; it takes input, lengths, {}", names_of(arrays),
                       fmt::join(model_.state_names(), ", ")));
  }
}

Arrays Job::results() const {
  Arrays arrays{{"output", result_.outputs.leaf()}};
  for (size_t i = 0; const std::string& name : model_.state_names()) {
    arrays[name] = result_.state.leaves()[i++];
  }
  return arrays;
}

}  // namespace nestrnn::cli
