#include "requests.h"

#include <algorithm>
#include <array>
#include <cstring>

#include <fmt/format.h>

#include "cli/refuse.h"
#include "cli/triton_types.h"
#include "errors.h"
#include "nestrnn/core/error.h"
#include "nestrnn/core/ops.h"
#include "nestrnn/serve/dlpack.h"

namespace nestrnn::triton {
namespace {

// Calls `visit(T())` with the C++ type that Triton's buffers use for a dtype.
template <class Visit>
auto visit_dtype(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::float64: return visit(double{});
    case DType::int32: return visit(int32_t{});
    case DType::int64: return visit(int64_t{});
    case DType::boolean:  // whose bytes a client may set to anything
    case DType::uint8: return visit(uint8_t{});
    case DType::int8: return visit(int8_t{});
    case DType::int16: return visit(int16_t{});
    default: return visit(float{});
  }
}

[[noreturn]] void refuse(const std::string& name, std::string_view why) {
  cli::refuse(fmt::format("{}: {}", detail::escaped(name), why));
}

void require_cpu(const std::string& name, TRITONSERVER_MemoryType memory) {
  if (memory == TRITONSERVER_MEMORY_GPU) refuse(name, "expected the CPU's memory, got a GPU's");
}

// Empty for the requests of a warm-up, which belong to no sequence.
std::string sequence_of(TRITONBACKEND_Request* request) {
  uint64_t number = 0;
  TRITONSERVER_Error* is_text = TRITONBACKEND_RequestCorrelationId(request, &number);
  if (is_text == nullptr) return number == 0 ? "" : std::to_string(number);
  TRITONSERVER_ErrorDelete(is_text);
  const char* text = nullptr;
  check(TRITONBACKEND_RequestCorrelationIdString(request, &text));
  return text;
}

void copy_buffers(TRITONBACKEND_Input* input, const std::string& name, uint32_t count,
                  std::span<std::byte> to) {
  for (uint32_t i = 0; i < count; ++i) {
    const void* data = nullptr;
    uint64_t bytes = 0;
    TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
    int64_t memory_id = 0;
    check(TRITONBACKEND_InputBuffer(input, i, &data, &bytes, &memory, &memory_id));
    require_cpu(name, memory);
    if (bytes > to.size()) refuse(name, "it has more data than its shape holds");
    if (bytes > 0) std::memcpy(to.data(), data, bytes);
    to = to.subspan(bytes);
  }
  if (!to.empty()) refuse(name, "it has less data than its shape holds");
}

// Undefined unless the input is one buffer in a GPU's memory, which lasts until its request ends.
template <class T>
Tensor borrow_from_gpu(TRITONBACKEND_Input* input, uint32_t buffers, const Shape& shape,
                       Device device) {
  if (device.is_cpu() || buffers != 1) return {};
  const void* data = nullptr;
  uint64_t bytes = 0;
  TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_GPU;
  int64_t gpu = device.index();
  check(TRITONBACKEND_InputBuffer(input, 0, &data, &bytes, &memory, &gpu));
  if (memory != TRITONSERVER_MEMORY_GPU || bytes != shape.elements() * sizeof(T)) return {};
  return Tensor::borrow(static_cast<const T*>(data), shape,
                        {.device = Device::cuda(static_cast<int>(gpu))});
}

// Triton has checked its dtype and rank against the configuration.
Tensor read_input(TRITONBACKEND_Request* request, const std::string& name, DType dtype,
                  Device device = {}) {
  TRITONBACKEND_Input* input = nullptr;
  check(TRITONBACKEND_RequestInput(request, name.c_str(), &input));
  const int64_t* sizes = nullptr;
  uint32_t rank = 0;
  uint32_t buffers = 0;
  uint64_t bytes = 0;
  check(TRITONBACKEND_InputProperties(input, nullptr, nullptr, &sizes, &rank, &bytes, &buffers));
  if (rank < 2 || rank > kMaxRank) refuse(name, "expected [batch, steps, ...]");
  const Shape shape(std::span(sizes, rank));
  // Otherwise a few bytes could ask for a billion empty steps.
  if (shape[0] == 0 || (shape[1] > 0 && shape.elements() == 0))
    refuse(name, "expected some values, got the shape " + to_string(shape));
  const Tensor tensor = visit_dtype(dtype, [&]<class T>(T) {
    if (bytes / sizeof(T) != static_cast<uint64_t>(shape.elements()))
      refuse(name, fmt::format("{} bytes don't fit the shape {}", bytes, to_string(shape)));
    if (Tensor borrowed = borrow_from_gpu<T>(input, buffers, shape, device); borrowed.defined())
      return borrowed.to(device);
    Tensor values = Tensor::empty(shape, dtype_of<T>());
    copy_buffers(input, name, buffers, std::as_writable_bytes(values.mutable_data<T>()));
    return values;
  });
  return tensor.dtype() == dtype ? tensor : cast(tensor, dtype);
}

StreamId read_stream(TRITONBACKEND_Request* request) {
  return read_input(request, cli::kTritonStateInput, DType::int64).item<int64_t>();
}

void write_stream(TRITONBACKEND_Request* request, StreamId stream) {
  constexpr std::array<int64_t, 2> kShape{1, 1};
  TRITONBACKEND_State* state = nullptr;
  check(TRITONBACKEND_StateNew(&state, request, cli::kTritonStateOutput,
                               TRITONSERVER_StringToDataType("INT64"), kShape.data(), 2));
  void* buffer = nullptr;
  TRITONSERVER_MemoryType memory = TRITONSERVER_MEMORY_CPU;
  int64_t memory_id = 0;
  check(TRITONBACKEND_StateBuffer(state, &buffer, sizeof(stream), &memory, &memory_id));
  require_cpu(cli::kTritonStateOutput, memory);
  std::memcpy(buffer, &stream, sizeof(stream));
  check(TRITONBACKEND_StateUpdate(state));
}

void write_output(TRITONBACKEND_Response* response, const std::string& name, const Tensor& tensor) {
  TRITONBACKEND_Output* output = nullptr;
  check(TRITONBACKEND_ResponseOutput(
      response, &output, name.c_str(),
      TRITONSERVER_StringToDataType(cli::triton_type_of(tensor.dtype())), tensor.shape().begin(),
      tensor.rank()));
  visit_dtype(tensor.dtype(), [&]<class T>(T) {
    const Tensor plain = tensor.dtype() == dtype_of<T>() ? tensor : cast(tensor, dtype_of<T>());
    const Device device = plain.device();
    void* buffer = nullptr;
    // A preference, which Triton replaces with where the buffer is.
    TRITONSERVER_MemoryType memory =
        device.is_cpu() ? TRITONSERVER_MEMORY_CPU : TRITONSERVER_MEMORY_GPU;
    int64_t gpu = device.index();
    check(TRITONBACKEND_OutputBuffer(output, &buffer, plain.size() * sizeof(T), &memory, &gpu));
    const Device buffer_device =
        memory == TRITONSERVER_MEMORY_GPU ? Device::cuda(static_cast<int>(gpu)) : Device::cpu();
    detail::copy_to_borrowed(
        plain, Tensor::borrow(static_cast<T*>(buffer), plain.shape(), {.device = buffer_device}));
  });
}

void write_outputs(TRITONBACKEND_Request* request, TRITONBACKEND_Response* response,
                   const Model& model, const Job& job) {
  const std::vector<std::string>& names = model.output_names();
  uint32_t count = 0;
  check(TRITONBACKEND_RequestOutputCount(request, &count));
  for (uint32_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    check(TRITONBACKEND_RequestOutputName(request, i, &name));
    const size_t leaf = std::ranges::find(names, name) - names.begin();
    write_output(response, names.at(leaf), job.outputs.at(leaf));
  }
}

}  // namespace

Job read_request(TRITONBACKEND_Request* request, const Instance& instance) noexcept {
  Job job;
  try {
    if (instance.has_sequences()) job.sequence = sequence_of(request);
    if (!job.sequence.empty()) {
      uint32_t flags = 0;
      check(TRITONBACKEND_RequestFlags(request, &flags));
      job.starts = (flags & TRITONSERVER_REQUEST_FLAG_SEQUENCE_START) != 0;
      job.ends = (flags & TRITONSERVER_REQUEST_FLAG_SEQUENCE_END) != 0;
      if (!job.starts) job.streams = {read_stream(request)};
    }
    const Model& model = instance.model();
    const Nest<TensorSpec> specs = model.cell().spec().input.value_or(Nest<TensorSpec>());
    for (const std::string& name : model.input_names()) {
      const DType dtype = specs.leaves()[job.inputs.size()].dtype();
      const Tensor& input =
          job.inputs.emplace_back(read_input(request, name, dtype, model.device()));
      if (input.shape(1) != job.steps())
        refuse(name, fmt::format("expected {} steps, got {}", job.steps(), input.shape(1)));
    }
  } catch (...) {
    job.error = std::current_exception();
  }
  return job;
}

bool respond(TRITONBACKEND_Request* request, const Model& model, const Job& job) noexcept {
  TRITONBACKEND_Response* response = nullptr;
  if (TRITONSERVER_Error* failure = TRITONBACKEND_ResponseNew(&response, request)) {
    log_and_free(failure);
    return false;
  }
  TRITONSERVER_Error* error = guarded([&] {
    // Even after a failure, since the state is otherwise whatever its memory held.
    if (job.starts && !job.sequence.empty())
      write_stream(request, job.streams.empty() ? 0 : job.streams[0]);
    if (job.error) std::rethrow_exception(job.error);
    write_outputs(request, response, model, job);
  });
  log_and_free(TRITONBACKEND_ResponseSend(response, TRITONSERVER_RESPONSE_COMPLETE_FINAL, error));
  if (error == nullptr) return true;
  TRITONSERVER_ErrorDelete(error);
  return false;
}

}  // namespace nestrnn::triton
