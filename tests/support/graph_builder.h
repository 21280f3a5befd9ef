// Builds a random graph a node at a time, and tracks each value's shape and dtype.
#pragma once

#include <set>

#include "support/dice.h"
#include "support/graphs.h"

namespace nestrnn::test {

/// A tensor in the graph. One with no name stands for an optional input that is left out.
struct GraphValue {
  Shape shape{};
  DType dtype = DType::float32;
  std::string name{};
  int growth = 0;  ///< The most products and sums along axes since it was last bounded.

  int rank() const { return shape.rank(); }
  int64_t size() const { return shape.elements(); }
};

class GraphBuilder : public Dice {
 public:
  using Value = GraphValue;
  using Values = std::vector<GraphValue>;
  using Ints = std::vector<int64_t>;
  using Attributes = std::map<std::string, GraphWriter::Attribute>;

  explicit GraphBuilder(uint64_t seed) : Dice(seed), scopes_(1) {}

  // Writing, to the innermost graph.

  /// With `open`, the axes of size 1 are declared open.
  Value input(const Shape& shape, DType dtype, bool open = false);
  void output(const Value& x, bool open = false);
  Value constant(const Tensor& value);
  Value integers(const Ints& values);
  Value scalar(double value, DType dtype);

  /// Names the outputs, whose shapes and dtypes are given.
  Values nodes(const std::string& op, const Values& inputs, Values outputs,
               const Attributes& attributes = {});

  /// A node whose one output has the dtype of the first input, and for `apply` its shape too.
  Value node(const std::string& op, const Values& inputs, const Shape& shape,
             const Attributes& attributes = {});
  Value apply(const std::string& op, const Values& inputs, const Attributes& attributes = {});

  /// A comparison, with a bool result in the shape of `a`.
  Value compare(const std::string& op, const Value& a, const Value& b);
  Value reshape(const Value& x, const Shape& shape);
  Value slice(const Value& x, int axis, int64_t begin, int64_t end);
  Value concat(const Values& parts, int axis);
  Value cast(const Value& x, DType dtype);

  /// A subgraph whose outputs `body` returns. It can read all that is kept outside it.
  GraphWriter subgraph(const std::function<Values()>& body);

  // Drawing.

  int64_t axis_size() { return one_of({1, 1, 2, 2, 3, 4, 5, 5, 8, 17, 33}); }
  Shape shape(int64_t rank);
  int axis(const Value& x) { return static_cast<int>(between(0, x.rank() - 1)); }

  /// The same axis, now and then counted from the end.
  int64_t spelled(int axis, int rank) { return chance(0.3) ? axis - rank : axis; }

  /// Offers `x` as an operand to later nodes.
  void keep(const Value& x);

  /// A kept value with at least one axis, converted if need be. Recent ones are likelier.
  Value any();
  Value any(DType dtype);
  Value any(DType dtype, const Shape& shape);
  Value floating() { return any(chance(0.12) ? DType::float64 : DType::float32); }
  Value integer() { return any(one_of({DType::int64, DType::int32})); }
  Value numeric() { return chance(0.25) ? integer() : floating(); }

  /// A constant or a computed value.
  Value operand(DType dtype, const Shape& shape, double constant_chance = 0.4);

  /// An operand that broadcasts to `x`.
  Value partner(const Value& x, DType dtype);

  /// int64 values from `low` to `high` that depend on the data.
  Value computed_integers(const Shape& shape, int64_t low, int64_t high);

  /// `x` within a few units of zero.
  Value bounded(const Value& x);

  // What was built.

  int depth() const { return static_cast<int>(scopes_.size()) - 1; }
  const GraphWriter& writer() const { return scopes_.front().writer; }
  const std::string& listing() const { return listing_; }

  /// The kept values of the innermost graph that no node reads.
  Values unread() const;

  /// The operators that were written, and the names given to `note`.
  const std::set<std::string>& kinds() const { return kinds_; }
  void note(const std::string& kind);

 private:
  struct Scope {
    GraphWriter writer;
    Values operands;  // those of the outer graphs first
    Values kept;
  };

  Value pick(const std::function<bool(const Value&)>& is_preferred);
  Value convert(const Value& x, DType dtype);
  Value resize(Value x, const Shape& shape);
  std::string next_name(const std::string& prefix) { return prefix + std::to_string(names_++); }
  void list(const std::string& line);

  std::vector<Scope> scopes_;
  std::set<std::string> read_;
  std::set<std::string> kinds_;
  std::string listing_;
  int names_ = 0;
};

}  // namespace nestrnn::test
