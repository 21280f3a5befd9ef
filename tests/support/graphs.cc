#include "support/graphs.h"

#include <array>

#include <protozero/pbf_writer.hpp>

namespace nestrnn::test {
namespace {

std::string field(uint32_t number, const std::string& bytes) {
  std::string text;
  protozero::pbf_writer(text).add_string(number, bytes);
  return text;
}

std::string field(uint32_t number, int64_t value) {
  std::string text;
  protozero::pbf_writer(text).add_int64(number, value);
  return text;
}

template <class Values>
std::string fields(uint32_t number, const Values& values) {
  std::string text;
  for (const auto& value : values) text += field(number, value);
  return text;
}

std::string port(const std::string& name, const Shape& shape, DType dtype) {
  std::string sizes;
  for (const int64_t size : shape) sizes += field(1, size == kUnknown ? "" : field(1, size));
  return field(1, name) + field(2, field(1, field(1, onnx_type(dtype)) + field(2, sizes)));
}

}  // namespace

int64_t onnx_type(DType dtype) {
  return std::array{1, 11, 10, 16, 6, 7, 9, 2, 3, 5}.at(static_cast<size_t>(dtype));
}

GraphWriter& GraphWriter::input(const std::string& name, const Shape& shape, DType dtype) {
  graph_ += field(11, port(name, shape, dtype));
  return *this;
}

GraphWriter& GraphWriter::output(const std::string& name, const Shape& shape, DType dtype) {
  graph_ += field(12, port(name, shape, dtype));
  return *this;
}

GraphWriter& GraphWriter::constant(const std::string& name, const Tensor& value) {
  const std::string file = to_safetensors({.arrays = {{"x", value}}});
  const std::string bytes = file.substr(file.size() - value.size() * size_of(value.dtype()));
  graph_ += field(5, fields(1, value.shape()) + field(2, onnx_type(value.dtype())) +
                         field(8, name) + field(9, bytes));
  return *this;
}

GraphWriter& GraphWriter::declared(const std::string& name, int64_t type, const Shape& shape,
                                   const std::string& location) {
  const std::string external =
      location.empty() ? "" : field(13, field(1, "location") + field(2, location)) + field(14, 1);
  graph_ += field(5, fields(1, shape) + field(2, type) + field(8, name) + external);
  return *this;
}

GraphWriter& GraphWriter::listed(const std::string& name, DType dtype, uint32_t number,
                                 const std::vector<int64_t>& bits) {
  std::string text = field(1, std::ssize(bits)) + field(2, onnx_type(dtype)) + field(8, name);
  if (dtype == DType::float64) {
    protozero::pbf_writer(text).add_packed_sfixed64(number, bits.begin(), bits.end());
  } else {
    protozero::pbf_writer(text).add_packed_int64(number, bits.begin(), bits.end());
  }
  graph_ += field(5, text);
  return *this;
}

GraphWriter& GraphWriter::node(const std::string& op, const Names& inputs, const Names& outputs,
                               const std::map<std::string, Attribute>& attributes) {
  std::string text = fields(1, inputs) + fields(2, outputs) + field(4, op);
  for (const auto& [name, value] : attributes) {
    std::string body = field(1, name);
    if (const auto* x = std::get_if<0>(&value)) body += field(3, *x) + field(20, 2);
    if (const auto* x = std::get_if<1>(&value)) body += field(4, *x) + field(20, 3);
    if (const auto* x = std::get_if<2>(&value)) body += fields(8, *x) + field(20, 7);
    if (const auto* x = std::get_if<3>(&value)) body += field(6, (*x)->graph_) + field(20, 5);
    if (const auto* x = std::get_if<4>(&value)) {
      protozero::pbf_writer(body).add_float(2, *x);
      body += field(20, 1);
    }
    text += field(5, body);
  }
  graph_ += field(1, text);
  return *this;
}

std::string GraphWriter::model(int64_t opset) const {
  return field(1, 8) + field(7, graph_) + field(8, field(2, opset));
}

Verdict gives_expected(const std::string& name, Device device) {
  const std::filesystem::path folder = onnx_case(name).parent_path();
  Arrays inputs = read_arrays(folder / "input.npz").arrays;
  for (auto& input : inputs) input.second = input.second.to(device);
  const Arrays outputs = Graph::load(onnx_case(name), {.device = device}).run(inputs);
  return near(moved_to(as_nest(outputs), Device::cpu()),
              as_nest(read_arrays(folder / "expected.npz").arrays), 2e-5)
         << name;
}

}  // namespace nestrnn::test
