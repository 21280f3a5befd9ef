#include <algorithm>
#include <iterator>
#include <limits>

#include "io/src/formats.h"
#include "io/src/onnx/canonical.h"
#include "io/src/onnx/functions.h"
#include "io/src/onnx/node.h"
#include "io/src/onnx/support.h"
#include "io/src/onnx/wire.h"
#include "io/src/other_formats.h"

namespace nestrnn::internal::onnx {
namespace {

bool is_standard(std::string_view domain) { return domain.empty() || domain == "ai.onnx"; }

// Calls `visit` with the message at each field of this number.
template <class Visit>
void for_each_field(Message message, uint32_t field, const Visit& visit) {
  while (message.next()) message.field() == field ? visit(message) : message.skip();
}

// The string at this field number. As in protobuf, the last occurrence wins.
std::string string_field(Message message, uint32_t field) {
  std::string_view text;
  for_each_field(message, field, [&](Message& at) { text = at.bytes(); });
  return std::string(text);
}

// The operator's full name, as ONNX's text format writes it.
std::string qualified(const std::string& domain, const std::string& op,
                      const std::string& overload) {
  return (is_standard(domain) ? "" : domain + ".") + op + (overload.empty() ? "" : ":" + overload);
}

// An OperatorSetIdProto, of which only the standard one matters.
void read_opset(Message message, int64_t& opset) {
  if (is_standard(string_field(message, 1)))
    for_each_field(message, 2, [&](Message& at) { opset = at.integer(); });
}

class Reader {
 public:
  Reader(const std::filesystem::path& path, const Limits& limits)
      : limits_(limits), source_{path, ReadBudget(limits)} {}

  ModelProto read(std::string_view bytes) {
    source_.digest.add(bytes);
    bool has_graph = false;
    bool has_imports = false;
    ModelMetadata& metadata = model_.metadata;
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case 2: metadata.producer_name = message.bytes(); break;
        case 3: metadata.producer_version = message.bytes(); break;
        case 4: metadata.domain = message.bytes(); break;
        case 5: metadata.model_version = message.integer(); break;
        case 6: metadata.doc_string = message.bytes(); break;
        case 7:
          model_.graph = read_graph(message.message(), 0);
          has_graph = true;
          break;
        case 8:
          read_opset(message.message(), model_.opset);
          has_imports = true;
          break;
        case 14: read_property(message.message()); break;
        case 25: register_function(message.message()); break;
        default: message.skip();
      }
    }
    if (!functions_.empty()) {
      const auto find = [this](const std::string& op) { return find_function(op); };
      inline_functions(model_, find, source_.budget, limits_);
    }
    // A model of other domains alone imports no standard opset, and is refused for its operators.
    const auto is_foreign = [](const NodeProto& node) {
      return node.op.find('.') != std::string::npos;
    };
    if (model_.opset == 0 && has_imports && std::ranges::all_of(model_.graph.nodes, is_foreign))
      model_.opset = kLastOpset;
    if (!has_graph || model_.opset == 0)
      fail(ErrorCode::bad_file, "truncated, or not ONNX: it has no {}",
           has_graph ? "opset" : "graph");
    expand_contrib_operators(model_);
    widen_dtypes(model_, source_.widened, limits_);
    model_.bytes = source_.budget.spent();
    model_.digest = source_.digest.text();
    model_.metadata.external_files.assign(source_.external_files.begin(),
                                          source_.external_files.end());
    return std::move(model_);
  }

 private:
  // Records an unsupported error and carries on, so that all of them can be listed at once.
  template <class Action>
  void record_unsupported(const Action& action) {
    try {
      action();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      model_.unsupported.insert(error.what());
    }
  }

  void read_property(Message entry) {
    source_.budget.count_one();
    model_.metadata.properties[string_field(entry, 1)] = string_field(entry, 2);
  }

  // A function is parsed at its first call, so that an unused one can't get the model refused.
  void register_function(Message message) {
    source_.budget.count_one();
    const std::string op =
        qualified(string_field(message, 10), string_field(message, 1), string_field(message, 13));
    if (find_operator(op) != nullptr) return;  // built-in operators win, as in ONNX Runtime
    if (!functions_.emplace(op, StoredFunction{message}).second)
      fail(ErrorCode::bad_file, "the function {} is defined twice", printable(op));
  }

  const FunctionProto* find_function(const std::string& op) {
    const auto found = functions_.find(op);
    if (found == functions_.end()) return nullptr;
    auto& [message, function] = found->second;
    if (!function) function = read_function(message);
    return &*function;
  }

  FunctionProto read_function(Message message) {
    FunctionProto function;
    GraphProto& body = function.body;
    NodeProto defaults;
    const auto port = [&] {
      return ValueProto{{counted_text(message), TensorSpec::any_rank(DType::float32)}};
    };
    while (message.next()) {
      switch (message.field()) {
        case 4: body.inputs.push_back(port()); break;
        case 5: body.outputs.push_back(port()); break;
        case 7: body.nodes.push_back(read_node(message.message(), 0)); break;
        case 9: read_opset(message.message(), function.opset); break;
        case 11: read_attribute(message.message(), defaults, 0); break;
        default: message.skip();
      }
    }
    function.defaults = std::move(defaults.attributes);
    return function;
  }

  void read_tensor_type(Message type, ValueProto& value) {
    DType dtype = DType::float32;
    for_each_field(type, 1, [&](Message& at) {
      record_unsupported([&] { dtype = dtype_from(at.integer()); });
    });
    value.is_tensor = true;
    value.spec = TensorSpec::any_rank(dtype);
    for_each_field(type, 2, [&](Message& sizes) {
      Shape shape;
      value.axis_names.clear();
      for_each_field(sizes.message(), 1, [&](Message& size) {
        const Message axis = size.message();
        shape.push_back(kUnknown);
        value.axis_names.emplace_back();
        for_each_field(axis, 1, [&](Message& at) { shape[-1] = std::max(at.integer(), kUnknown); });
        for_each_field(axis, 2, [&](Message& at) { value.axis_names.back() = at.bytes(); });
      });
      value.spec = TensorSpec(shape, dtype);
    });
  }

  ValueProto read_value(Message message) {
    source_.budget.count_one();
    ValueProto value{{"", TensorSpec::any_rank(DType::float32)}};
    for_each_field(message, 1, [&](Message& at) { value.name = at.bytes(); });
    for_each_field(message, 2, [&](Message& type) {
      for_each_field(type.message(), 1,
                     [&](Message& at) { read_tensor_type(at.message(), value); });
    });
    return value;
  }

  // The type is read last, since a value of zero, or an empty list, may not be stored at all.
  void read_attribute(Message message, NodeProto& node, int64_t depth) {
    source_.budget.count_one();
    std::string name;
    std::string tensor_name;
    std::string reference;
    int64_t type = 0;
    float real = 0;
    int64_t integer = 0;
    std::string text;
    std::vector<float> reals;
    std::vector<int64_t> integers;
    std::vector<std::string> texts;
    Attribute value;
    while (message.next()) {
      switch (message.field()) {
        case 1: name = message.bytes(); break;
        case 2: real = message.real(); break;
        case 3: integer = message.integer(); break;
        case 4: text = message.bytes(); break;
        case 5:
          record_unsupported([&] { value = read_tensor(message.message(), source_, tensor_name); });
          break;
        case 6:
          value = std::make_shared<const GraphProto>(read_graph(message.message(), depth + 1));
          break;
        case 7: message.add_to(reals); break;
        case 8: message.add_to(integers); break;
        case 9: texts.push_back(counted_text(message)); break;
        case 20: type = message.integer(); break;
        case 21: reference = message.bytes(); break;
        case 22:
          record_unsupported(
              [&] { value = read_sparse_tensor(message.message(), source_, tensor_name); });
          break;
        default: message.skip();
      }
    }
    if (!reference.empty()) {
      node.references[name] = std::move(reference);
      return;
    }
    if (type == 1) value = real;
    if (type == 2) value = integer;
    if (type == 3) value = std::move(text);
    if (type == 6) value = std::move(reals);
    if (type == 7) value = std::move(integers);
    if (type == 8) value = std::move(texts);
    node.attributes[name] = std::move(value);
  }

  std::string counted_text(Message& message) {
    source_.budget.count_one();
    return std::string(message.bytes());
  }

  NodeProto read_node(Message message, int64_t depth) {
    source_.budget.count_one();
    NodeProto node;
    std::string domain;
    std::string overload;
    while (message.next()) {
      switch (message.field()) {
        case 1: node.inputs.push_back(counted_text(message)); break;
        case 2: node.outputs.push_back(counted_text(message)); break;
        case 3: node.name = message.bytes(); break;
        case 4: node.op = message.bytes(); break;
        case 5: read_attribute(message.message(), node, depth); break;
        case 7: domain = message.bytes(); break;
        case 8: overload = message.bytes(); break;
        default: message.skip();
      }
    }
    node.op = qualified(domain, node.op, overload);
    const auto take_as_dense = [](auto& attributes) {
      if (auto entry = attributes.extract("sparse_value")) attributes["value"] = entry.mapped();
    };
    if (node.op == "Constant") {
      take_as_dense(node.attributes);
      take_as_dense(node.references);
    }
    return node;
  }

  void read_initializer(Message message, decltype(read_tensor)& read, GraphProto& graph) {
    source_.budget.count_one();
    std::string name;
    Tensor tensor;
    record_unsupported([&] { tensor = read(message, source_, name); });
    graph.initializers[name] = tensor;
  }

  GraphProto read_graph(Message message, int64_t depth) {
    if (depth > limits_.max_depth) {
      fail(ErrorCode::limit_exceeded, "subgraphs are nested more than {} deep (max_depth)",
           limits_.max_depth);
    }
    GraphProto graph;
    while (message.next()) {
      switch (message.field()) {
        case 1: graph.nodes.push_back(read_node(message.message(), depth)); break;
        case 2:
          if (const std::string_view name = message.bytes(); depth == 0)
            model_.metadata.graph_name = name;
          break;
        case 5: read_initializer(message.message(), read_tensor, graph); break;
        case 11: graph.inputs.push_back(read_value(message.message())); break;
        case 12: graph.outputs.push_back(read_value(message.message())); break;
        case 15: read_initializer(message.message(), read_sparse_tensor, graph); break;
        default: message.skip();
      }
    }
    // Early exporters list each weight as an input too, so these are constants until one is given.
    const auto has_default = [&](const ValueProto& input) {
      return graph.initializers.contains(input.name);
    };
    if (depth == 0) {
      model_.optional_inputs.clear();
      std::ranges::copy_if(graph.inputs, std::back_inserter(model_.optional_inputs), has_default);
    }
    std::erase_if(graph.inputs, has_default);
    return graph;
  }

  struct StoredFunction {
    Message message;
    std::optional<FunctionProto> function{};
  };

  const Limits& limits_;
  TensorSource source_;
  ModelProto model_;
  std::map<std::string, StoredFunction> functions_;
};

}  // namespace

std::string NodeProto::label() const {
  const std::string_view id = name.empty() && !outputs.empty() ? outputs.back() : name;
  return fmt::format("{} node '{}'", printable(op), printable(id));
}

ModelProto read_model(const FileOrBytes& source, const Limits& limits) {
  const std::unique_ptr<Input> input = open_input(source);
  Input& file = *input;
  const std::optional<FileFormat> format = format_of(file);
  if (!format || format == FileFormat::npz) refuse_other_formats(file);
  if (format) {
    fail(ErrorCode::bad_file, "expected ONNX, got a file of arrays; Model loads weights from one");
  }
  if (file.size() > std::min<int64_t>(limits.max_bytes, std::numeric_limits<int32_t>::max())) {
    fail(ErrorCode::limit_exceeded,
         "at {} bytes, it is past protobuf's 2 GB or the limit (max_bytes)", file.size());
  }
  const std::string text = source.bytes ? "" : file.read_text(file.size(), "the model");
  try {
    return Reader(source.path, limits).read(source.bytes.value_or(text));
  } catch (const protozero::end_of_buffer_exception&) {
    fail(ErrorCode::bad_file, "truncated or damaged: a field goes past the end");
  } catch (const protozero::exception& error) {
    fail(ErrorCode::bad_file, "damaged, or not ONNX: {}", error.what());
  }
}

}  // namespace nestrnn::internal::onnx
