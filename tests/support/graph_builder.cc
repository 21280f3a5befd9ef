#include "support/graph_builder.h"

#include <algorithm>

namespace nestrnn::test {
namespace {

using Value = GraphValue;
using Values = GraphBuilder::Values;

constexpr int64_t kLargestOperand = 400;

std::string described(const Value& x) {
  return x.name + " " + to_string(x.dtype) + to_string(x.shape);
}

std::string described(const GraphWriter::Attribute& attribute) {
  if (std::holds_alternative<const GraphWriter*>(attribute)) return "{above}";
  if (const auto* x = std::get_if<int64_t>(&attribute)) return std::to_string(*x);
  if (const auto* x = std::get_if<float>(&attribute)) return std::to_string(*x);
  if (const auto* x = std::get_if<std::string>(&attribute)) return *x;
  return to_string(Shape(std::get<GraphBuilder::Ints>(attribute)));
}

Shape declared(Shape shape, bool open) {
  if (open) std::ranges::replace(shape, 1, kUnknown);
  return shape;
}

int growth_of(const std::string& op, const Values& inputs) {
  static const std::set<std::string> bounding{"Mod", "Sigmoid", "Softmax", "Softsign", "Tanh"};
  static const std::set<std::string> growing{"Conv",   "ConvTranspose", "Gemm",
                                             "MatMul", "Mul",           "Pow"};
  if (bounding.contains(op)) return 0;
  int growth = 0;
  for (const Value& x : inputs) growth = std::max(growth, x.growth);
  return growth + (growing.contains(op) || op.starts_with("Reduce") ? 1 : 0);
}

}  // namespace

Value GraphBuilder::input(const Shape& shape, DType dtype, bool open) {
  Value x{shape, dtype, next_name("in")};
  scopes_.back().writer.input(x.name, declared(shape, open), dtype);
  list("input " + described(x) + (open ? ", open" : ""));
  return x;
}

void GraphBuilder::output(const Value& x, bool open) {
  scopes_.back().writer.output(x.name, declared(x.shape, open), x.dtype);
  list("output " + x.name);
}

Value GraphBuilder::constant(const Tensor& value) {
  Value x{value.shape(), value.dtype(), next_name("c")};
  scopes_.back().writer.constant(x.name, value);
  list(value.size() <= 8 && value.rank() <= 1 ? x.name + " " + to_string(value) : described(x));
  return x;
}

Value GraphBuilder::integers(const Ints& values) {
  return constant(Tensor::of<int64_t>(values, {std::ssize(values)}));
}

Value GraphBuilder::scalar(double value, DType dtype) {
  return constant(nestrnn::cast(full({}, value, DType::float64), dtype));
}

Values GraphBuilder::nodes(const std::string& op, const Values& inputs, Values outputs,
                           const Attributes& attributes) {
  GraphWriter::Names from;
  GraphWriter::Names to;
  std::string line;
  for (Value& y : outputs) {
    y.name = next_name("v");
    y.growth = growth_of(op, inputs);
    line += (to.empty() ? "" : ", ") + described(y);
    to.push_back(y.name);
  }
  line += " = " + op + "(";
  for (const Value& x : inputs) {
    line += (from.empty() ? "" : ", ") + x.name;
    from.push_back(x.name);
    read_.insert(x.name);
  }
  line += ")";
  for (const auto& [name, value] : attributes) line += " " + name + "=" + described(value);
  scopes_.back().writer.node(op, from, to, attributes);
  kinds_.insert(op);
  list(line);
  return outputs;
}

Value GraphBuilder::node(const std::string& op, const Values& inputs, const Shape& shape,
                         const Attributes& attributes) {
  return nodes(op, inputs, {{shape, inputs[0].dtype}}, attributes)[0];
}

Value GraphBuilder::apply(const std::string& op, const Values& inputs,
                          const Attributes& attributes) {
  return node(op, inputs, inputs[0].shape, attributes);
}

Value GraphBuilder::compare(const std::string& op, const Value& a, const Value& b) {
  return nodes(op, {a, b}, {{a.shape, DType::boolean}})[0];
}

Value GraphBuilder::reshape(const Value& x, const Shape& shape) {
  Ints sizes(shape.begin(), shape.end());
  if (!sizes.empty() && chance(0.3)) sizes[between(0, shape.rank() - 1)] = -1;
  return node("Reshape", {x, integers(sizes)}, shape);
}

Value GraphBuilder::slice(const Value& x, int axis, int64_t begin, int64_t end) {
  Shape shape = x.shape;
  shape[axis] = end - begin;
  return node("Slice", {x, integers({begin}), integers({end}), integers({axis})}, shape);
}

Value GraphBuilder::concat(const Values& parts, int axis) {
  Shape shape = parts[0].shape;
  shape[axis] = 0;
  for (const Value& part : parts) shape[axis] += part.shape[axis];
  return node("Concat", parts, shape, {{"axis", spelled(axis, shape.rank())}});
}

Value GraphBuilder::cast(const Value& x, DType dtype) {
  return nodes("Cast", {x}, {{x.shape, dtype}}, {{"to", onnx_type(dtype)}})[0];
}

GraphWriter GraphBuilder::subgraph(const std::function<Values()>& body) {
  list("{");
  scopes_.push_back({{}, scopes_.back().operands, {}});
  for (const Value& x : body()) output(apply("Identity", {x}));
  GraphWriter graph = std::move(scopes_.back().writer);
  scopes_.pop_back();
  list("}");
  return graph;
}

Shape GraphBuilder::shape(int64_t rank) {
  Shape sizes;
  while (sizes.rank() < rank) {
    const int64_t size = sizes.rank() == 0 && rank > 1 && chance(0.4) ? 1 : axis_size();
    if (sizes.elements() * size <= kLargestOperand / 2) sizes.push_back(size);
  }
  return sizes;
}

void GraphBuilder::keep(const Value& x) {
  const Value y = x.growth > 2 && x.dtype != DType::boolean ? bounded(x) : x;
  scopes_.back().kept.push_back(y);
  if (y.size() > 0) scopes_.back().operands.push_back(y);
}

Value GraphBuilder::pick(const std::function<bool(const Value&)>& is_preferred) {
  Values choices;
  std::ranges::copy_if(scopes_.back().operands, std::back_inserter(choices), is_preferred);
  if (choices.empty() || chance(0.1)) choices = scopes_.back().operands;
  return chance(0.4) ? choices.back() : choices[between(0, std::ssize(choices) - 1)];
}

// Unlike a plain cast, this spreads the values over the new dtype's usual range.
Value GraphBuilder::convert(const Value& x, DType dtype) {
  if (x.dtype == dtype) return x;
  if (dtype == DType::boolean) return compare("Greater", x, constant(tensor(x.shape, x.dtype, 1)));
  if (is_floating(x.dtype) == is_floating(dtype)) return cast(x, dtype);
  if (is_integer(dtype)) return cast(apply("Mul", {x, scalar(7, x.dtype)}), dtype);
  return apply("Mul", {cast(x, dtype), constant(tensor(x.shape, dtype, 0.4))});
}

Value GraphBuilder::resize(Value x, const Shape& shape) {
  if (x.shape == shape) return x;
  const int64_t size = shape.elements();
  if (x.size() == size) return reshape(x, shape);
  bool is_part = x.rank() == shape.rank();
  for (int i = 0; is_part && i < x.rank(); ++i) is_part = shape[i] <= x.shape[i];
  if (is_part) {
    for (int i = 0; i < x.rank(); ++i) {
      const int64_t begin = between(0, x.shape[i] - shape[i]);
      if (shape[i] < x.shape[i]) x = slice(x, i, begin, begin + shape[i]);
    }
    return x;
  }
  if (x.rank() != 1) x = reshape(x, {x.size()});
  if (x.size() < size) {
    const int64_t copies = (size + x.size() - 1) / x.size();
    x = node("Tile", {x, integers({copies})}, {copies * x.size()});
    // Copies that are all alike would hide a wrong index.
    if (is_floating(x.dtype)) x = apply("Add", {x, constant(tensor(x.shape, x.dtype, 0.5))});
  }
  const int64_t begin = between(0, x.size() - size);
  return reshape(slice(x, 0, begin, begin + size), shape);
}

Value GraphBuilder::any() {
  const Value x = pick([](const Value&) { return true; });
  const bool fits = x.rank() > 0 && x.rank() <= 5 && x.size() <= kLargestOperand;
  return fits ? x : resize(x, shape(between(1, 4)));
}

Value GraphBuilder::any(DType dtype) {
  const Value x = pick([&](const Value& v) { return v.dtype == dtype; });
  const bool fits = x.rank() > 0 && x.rank() <= 5 && x.size() <= kLargestOperand;
  return convert(fits ? x : resize(x, shape(between(1, 4))), dtype);
}

Value GraphBuilder::any(DType dtype, const Shape& shape) {
  const bool wants_exact = chance(0.5);
  const Value x = pick([&](const Value& v) {
    return v.dtype == dtype && (!wants_exact || v.size() == shape.elements());
  });
  return convert(resize(x, shape), dtype);
}

Value GraphBuilder::operand(DType dtype, const Shape& shape, double constant_chance) {
  return chance(constant_chance) ? constant(tensor(shape, dtype, 1)) : any(dtype, shape);
}

Value GraphBuilder::partner(const Value& x, DType dtype) {
  if (chance(0.4)) return operand(dtype, x.shape);
  Shape sizes;
  for (auto i = static_cast<int>(between(0, x.rank())); i < x.rank(); ++i)
    sizes.push_back(chance(0.4) ? 1 : x.shape[i]);
  return operand(dtype, sizes);
}

Value GraphBuilder::computed_integers(const Shape& shape, int64_t low, int64_t high) {
  const Value x = apply("Mod", {any(DType::int64, shape), scalar(high - low + 1, DType::int64)});
  return low == 0 ? x : apply("Add", {x, scalar(low, DType::int64)});
}

Value GraphBuilder::bounded(const Value& x) {
  if (x.dtype == DType::boolean) return x;
  if (is_integer(x.dtype)) return apply("Mod", {x, scalar(13, x.dtype)}, {{"fmod", 1}});
  if (chance(0.3)) return apply("Mod", {x, scalar(2.3, x.dtype)}, {{"fmod", 1}});
  return apply("Softsign", {x});
}

Values GraphBuilder::unread() const {
  Values values;
  std::ranges::copy_if(scopes_.back().kept, std::back_inserter(values),
                       [&](const Value& x) { return !read_.contains(x.name); });
  return values;
}

void GraphBuilder::note(const std::string& kind) {
  kinds_.insert(kind);
  list("# " + kind);
}

void GraphBuilder::list(const std::string& line) {
  listing_ += std::string(2 * scopes_.size(), ' ') + line + '\n';
}

}  // namespace nestrnn::test
