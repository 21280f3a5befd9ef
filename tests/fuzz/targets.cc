// The libFuzzer targets, in one program: NESTRNN_FUZZ_TARGET names which. An Error is a right
// answer to any input; a crash, a leak, a hang or another exception is a finding.
#include <cstdlib>
#include <map>

#include <sys/mman.h>
#include <unistd.h>

#include "core/internal/budgets.h"
#include "nestrnn/nestrnn.h"
#include "service.h"

namespace nestrnn::fuzz {
namespace {

constexpr Limits kLimits{.max_bytes = 4 << 20,
                         .max_tensors = 5000,
                         .max_iterations = 50,
                         .max_load_ms = 2000,
                         .max_run_bytes = 4 << 20,
                         .max_operations = 100'000'000};

std::filesystem::path as_file(std::string_view bytes) {
  static const int descriptor = memfd_create("input", 0);
  if (ftruncate(descriptor, 0) != 0 ||
      pwrite(descriptor, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    std::abort();
  return "/proc/self/fd/" + std::to_string(descriptor);
}

template <class Action>
void attempt(const Action& action) {
  const internal::MemoryBudget budget(kLimits.max_bytes);  // for the inputs that a model declares
  try {
    action();
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (std::ranges::any_of(message, [](unsigned char letter) { return letter < ' '; }))
      std::abort();
  }
}

const Model& small_model() {
  static const Model model = Model::load(NESTRNN_TEST_DATA "/lstm-one-step/model.safetensors");
  return model;
}

// Small whole numbers, which are valid as most ids, lengths and sizes.
Tensor sample(const TensorSpec& spec, const Shape& leading = {}) {
  Shape shape = spec.has_rank() ? spec.shape() : Shape{2};
  std::ranges::replace(shape, kUnknown, leading.rank() > 0 ? 1 : 2);
  if (leading.rank() > 0)
    shape = shape.without_axis(0).with_axis(0, leading[1]).with_axis(0, leading[0]);
  return cast(reshape(mod(arange(shape.elements()), 2) + 1, shape), spec.dtype());
}

void step(const Model& model) {
  Streams streams(model, {.capacity = 2});
  streams.open(0);
  streams.open(1);
  const auto chunk = [](const TensorSpec& spec) { return sample(spec, {2, 2}); };
  streams.step(std::array<StreamId, 2>{0, 1},
               map_structure(chunk, model.cell().spec().input.value_or(TensorSpec())),
               Tensor::of({2, 1}));
}

// The seeds keep each of npy, npz and safetensors to its own format.
void arrays(std::string_view bytes) {
  const std::filesystem::path path = as_file(bytes);
  attempt([&] { from_safetensors(to_safetensors(read_arrays(path, {.limits = kLimits}))); });
  for (const WeightSource source : {WeightSource::pytorch, WeightSource::keras})
    attempt([&] { step(Model::load(path, {.weights = source, .limits = kLimits})); });
}

void state(std::string_view bytes) {
  const std::filesystem::path path = as_file(bytes);
  attempt([&] { to_string(load_nest(path, {.limits = kLimits})); });
  attempt([&] { load_initial_state(path, {.limits = kLimits})(2); });
  attempt([&] { Streams(small_model(), {.capacity = 4}).import_state(from_safetensors(bytes)); });
}

void onnx(std::string_view bytes) {
  const std::filesystem::path path = as_file(bytes);
  attempt([&] {
    const std::vector<StatePair> pairs = inspect_graph(path, {.limits = kLimits}).likely_state;
    const Graph graph = Graph::load(path, {.state = pairs, .limits = kLimits});
    Arrays inputs;
    for (const GraphPort& port : graph.inputs()) inputs[port.name] = sample(port.spec);
    graph.run(inputs);
    step(Model(graph.cell()));
  });
  attempt([&] { Graph::load(path, {.carry_state = true, .limits = kLimits}); });
}

// A line each for the method, the path and the length of the JSON, and then the body.
void request(std::string_view bytes) {
  static server::Shards shards(small_model(), 2,
                               {.capacity = 4, .idle_timeout = std::chrono::milliseconds(20)}, {});
  static server::Service service("model", shards);
  const auto line = [&] {
    const std::string_view text = bytes.substr(0, bytes.find('\n'));
    bytes.remove_prefix(std::min(bytes.size(), text.size() + 1));
    return text;
  };
  const std::array head{line(), line(), line()};
  if (service.handle({head[0], head[1], bytes, head[2]}).status >= 500) std::abort();
}

using Target = void (*)(std::string_view bytes);

Target chosen_target() {
  const std::map<std::string_view, Target> targets{{"npy", arrays},         {"npz", arrays},
                                                   {"safetensors", arrays}, {"state", state},
                                                   {"onnx", onnx},          {"request", request}};
  const char* name = std::getenv("NESTRNN_FUZZ_TARGET");
  return targets.at(name != nullptr ? name : "");
}

}  // namespace
}  // namespace nestrnn::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const nestrnn::fuzz::Target target = nestrnn::fuzz::chosen_target();
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
