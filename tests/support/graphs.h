// Writes small ONNX files.
#pragma once

#include <map>
#include <variant>

#include "support/files.h"

namespace nestrnn::test {

/// ONNX's number for a dtype.
int64_t onnx_type(DType dtype);

class GraphWriter {
 public:
  using Names = std::vector<std::string>;
  using Attribute =
      std::variant<int64_t, std::string, std::vector<int64_t>, const GraphWriter*, float>;

  /// A size of kUnknown is an open axis.
  GraphWriter& input(const std::string& name, const Shape& shape, DType dtype = DType::float32);
  GraphWriter& output(const std::string& name, const Shape& shape, DType dtype = DType::float32);
  GraphWriter& constant(const std::string& name, const Tensor& value);

  /// A constant of any ONNX type number, with no data unless it is in this file.
  GraphWriter& declared(const std::string& name, int64_t type, const Shape& shape,
                        const std::string& location = "");

  /// A constant whose elements are in the field of this number, as packed varints or doubles.
  GraphWriter& listed(const std::string& name, DType dtype, uint32_t number,
                      const std::vector<int64_t>& bits);
  GraphWriter& node(const std::string& op, const Names& inputs, const Names& outputs,
                    const std::map<std::string, Attribute>& attributes = {});

  std::string model(int64_t opset = 18) const;

 private:
  std::string graph_;
};

class GraphTest : public FileTest {
 protected:
  Graph load(const GraphWriter& graph, const LoadOptions& options = {}) const {
    return Graph::load(put("model.onnx", graph.model()), options);
  }
};

/// The model of a case in tests/data/onnx.
inline std::filesystem::path onnx_case(const std::string& name) {
  return data_file("onnx/" + name + "/model.onnx");
}

/// Runs a case's model on its input, and compares that with what the framework gave.
Verdict gives_expected(const std::string& name, Device device = {});

}  // namespace nestrnn::test
