// What the readers of ONNX's messages share. Field numbers are those of onnx.proto.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <protozero/pbf_reader.hpp>

#include "core/internal/check.h"
#include "io/internal/digest.h"
#include "io/src/elements.h"

namespace nestrnn::internal::onnx {

/// A protobuf message. It checks each field's wire type, which protozero only asserts.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  bool next() { return reader_.next(); }
  uint32_t field() const { return reader_.tag(); }
  void skip() { reader_.skip(); }

  int64_t integer() { return as(Wire::varint).get_int64(); }
  float real() { return as(Wire::fixed32).get_float(); }
  std::string_view bytes() {
    const protozero::data_view view = as(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  Message message() { return Message(bytes()); }

  /// A repeated field may come packed, or one value at a time.
  void add_to(std::vector<int64_t>& values) {
    if (!is_packed()) return values.push_back(integer());
    for (const int64_t value : reader_.get_packed_int64()) values.push_back(value);
  }
  void add_to(std::vector<float>& values) {
    if (!is_packed()) return values.push_back(real());
    for (const float value : reader_.get_packed_float()) values.push_back(value);
  }
  void add_to(std::vector<double>& values) {
    if (!is_packed()) return values.push_back(as(Wire::fixed64).get_double());
    for (const double value : reader_.get_packed_double()) values.push_back(value);
  }

 private:
  using Wire = protozero::pbf_wire_type;

  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }

  protozero::pbf_reader& as(Wire type) {
    if (reader_.wire_type() != type)
      fail(ErrorCode::bad_file, "damaged, or not ONNX: field {} has the wrong type", field());
    return reader_;
  }

  protozero::pbf_reader reader_;
};

/// What all the tensors of one file share.
struct TensorSource {
  std::filesystem::path model;  // empty for one that is given as bytes
  ReadBudget budget;
  Digest digest{};
  std::vector<std::pair<Tensor, int64_t>> widened{};  // each with its original ONNX type
  std::set<std::string> external_files{};
};

/// Reads a TensorProto. `name` is set before any error about the contents is thrown.
Tensor read_tensor(Message message, TensorSource& source, std::string& name);

/// The same for a SparseTensorProto, which is made dense.
Tensor read_sparse_tensor(Message message, TensorSource& source, std::string& name);

}  // namespace nestrnn::internal::onnx
