// Local functions and sparse tensors, which are gone once a model is read.
#include <protozero/pbf_writer.hpp>

#include "support/graphs.h"

namespace nestrnn::test {
namespace {

using Names = std::vector<std::string>;
using std::string;

string field(uint32_t number, const string& bytes) {
  string text;
  protozero::pbf_writer(text).add_string(number, bytes);
  return text;
}

string number(uint32_t number, int64_t value) {
  string text;
  protozero::pbf_writer(text).add_int64(number, value);
  return text;
}

string fields(uint32_t number, const Names& values) {
  string text;
  for (const string& value : values) text += field(number, value);
  return text;
}

// AttributeProtos.
string real(const string& name, float value) {
  string text = field(1, name) + number(20, 1);
  protozero::pbf_writer(text).add_float(2, value);
  return text;
}
string reference(const string& name, const string& to) { return field(1, name) + field(21, to); }
string branch(const string& name, const Names& nodes, const string& output) {
  return field(1, name) + field(6, fields(1, nodes) + field(12, field(1, output))) + number(20, 5);
}

string node(const string& op, const Names& inputs, const Names& outputs,
            const Names& attributes = {}) {
  return fields(1, inputs) + fields(2, outputs) + field(4, op) + fields(5, attributes);
}

string call(const string& op, const Names& inputs, const Names& outputs,
            const Names& attributes = {}) {
  return node(op, inputs, outputs, attributes) + field(7, "my");
}

string function(const string& name, const Names& inputs, const Names& outputs, const Names& nodes,
                const string& more = "", int64_t opset = 18) {
  return field(25, field(1, name) + field(10, "my") + fields(4, inputs) + fields(5, outputs) +
                       fields(7, nodes) + field(9, number(2, opset)) + more);
}

// A model from x to y, both float32[2]. `more` is added to its graph.
string model(const Names& nodes, const string& more = "", int64_t opset = 18) {
  const string type = field(2, field(1, number(1, 1) + field(2, field(1, number(1, 2)))));
  const string graph =
      fields(1, nodes) + field(11, field(1, "x") + type) + field(12, field(1, "y") + type) + more;
  return number(1, 10) + field(7, graph) + (opset > 0 ? field(8, number(2, opset)) : "");
}

Verdict gives(const string& bytes, std::initializer_list<float> y) {
  return same(Graph::load_bytes(bytes).run({{"x", floats({-4, 2})}})["y"], floats(y));
}

Verdict refuses(const string& bytes, const string& text, ErrorCode code) {
  return throws([&] { Graph::load_bytes(bytes); }, text, code);
}

string square() { return function("Square", {"a"}, {"b"}, {node("Mul", {"a", "a"}, {"b"})}); }

// a > 0 everywhere, which x is not, as `name`.
Names condition(const string& a, const string& name) {
  return {node("ReduceMin", {a}, {"least"}),
          node("Constant", {}, {"zero"}, {real("value_float", 0)}),
          node("Greater", {"least", "zero"}, {name})};
}

Names joined(Names a, const Names& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

TEST(Functions, NestAndKeepTheirValuesApart) {
  const string fourth = function("Fourth", {"y"}, {"x"},
                                 {call("Square", {"y"}, {"t"}), call("Square", {"t"}, {"x"})});
  EXPECT_TRUE(gives(model({node("Neg", {"x"}, {"t@1"}), call("Fourth", {"t@1"}, {"t"}),
                           node("Add", {"t", "t@1"}, {"y"})}) +
                        fourth + square(),
                    {260, 14}));
}

TEST(Functions, TakeAttributesFromTheCallOrTheirDefaultsOrTheOperator) {
  const Names leak{node("LeakyRelu", {"a"}, {"b"}, {reference("alpha", "slope")})};
  const string all =
      function("Leak", {"a"}, {"b"}, leak, field(11, real("slope", 0.5))) +
      function("Bare", {"a"}, {"b"}, leak) +
      function("Outer", {"a"}, {"b"}, {call("Leak", {"a"}, {"b"}, {reference("slope", "s")})});
  const auto calling = [&](const string& op, const Names& attributes) {
    return model({call(op, {"x"}, {"y"}, attributes)}) + all;
  };
  EXPECT_TRUE(gives(calling("Leak", {real("slope", 2)}), {-8, 2}));
  EXPECT_TRUE(gives(calling("Leak", {}), {-2, 2}));
  EXPECT_TRUE(gives(calling("Bare", {}), {-4 * 0.01F, 2}));
  EXPECT_TRUE(gives(calling("Outer", {real("s", 3)}), {-12, 2}));
  EXPECT_TRUE(gives(calling("Outer", {real("slope", 3)}), {-2, 2}));
}

TEST(Functions, AreToldApartByTheirOverloads) {
  const string all =
      square() + function("Square", {"a"}, {"b"}, {node("Neg", {"a"}, {"b"})}, field(13, "not"));
  EXPECT_TRUE(gives(model({call("Square", {"x"}, {"y"})}) + all, {16, 4}));
  EXPECT_TRUE(gives(model({call("Square", {"x"}, {"y"}) + field(8, "not")}) + all, {4, -2}));
  EXPECT_TRUE(refuses(model({call("Square", {"x"}, {"y"}) + field(8, "other")}) + all,
                      "my.Square:other", ErrorCode::unsupported));
  EXPECT_TRUE(refuses(model({}) + square() + square(), "defined twice", ErrorCode::bad_file));
}

TEST(Functions, MayBeCalledWithoutSomeInputsAndOutputs) {
  const string clip =
      function("Clip", {"a", "low", "high"}, {"b", "c", "a", "c"},
               {node("Clip", {"a", "low", "high"}, {"b"}), node("Neg", {"b"}, {"c"})});
  const auto calling = [&](const Names& inputs, const Names& outputs) {
    return model({node("Constant", {}, {"high"}, {real("value_float", 1)}),
                  call("Clip", inputs, outputs)}) +
           clip;
  };
  EXPECT_TRUE(gives(calling({"x", "high"}, {"y"}), {1, 2}));
  EXPECT_TRUE(gives(calling({"x", "", "high"}, {"", "y"}), {4, -1}));
  EXPECT_TRUE(gives(calling({"x", "high"}, {"", "", "y"}), {-4, 2}));
  EXPECT_TRUE(gives(calling({"x"}, {"", "z", "", "y"}), {4, -2}));
  EXPECT_TRUE(refuses(calling({"x", "", "", "x"}, {"y"}), "at most 3 inputs", ErrorCode::bad_file));
}

TEST(Functions, HoldSubgraphsThatCaptureNoNameOfTheCaller) {
  // The branch has a value "x" of its own, and reads the caller's x as "a".
  const string choose = function(
      "Choose", {"a"}, {"b"},
      joined(
          condition("a", "c"),
          {node("If", {"c"}, {"b"},
                {branch("then_branch", {}, "a"),
                 branch("else_branch",
                        {call("Square", {"a"}, {"x"}), node("Add", {"x", "a"}, {"y"})}, "y")})}));
  EXPECT_TRUE(gives(model({call("Choose", {"x"}, {"y"})}) + choose + square(), {12, 6}));
  const Names from_a_branch = joined(
      condition("x", "c"), {node("If", {"c"}, {"y"},
                                 {branch("then_branch", {}, "x"),
                                  branch("else_branch", {call("Choose", {"x"}, {"a"})}, "a")})});
  EXPECT_TRUE(gives(model(from_a_branch) + choose + square(), {12, 6}));
}

TEST(Functions, TakeAGraphThatReadsTheCallersValues) {
  const string unless = function(
      "Unless", {"x"}, {"b"},
      joined(condition("x", "c"),
             {node("If", {"c"}, {"b"},
                   {branch("then_branch", {}, "x"), reference("else_branch", "otherwise")})}));
  const string otherwise = branch("otherwise", {call("Square", {"x"}, {"b"})}, "b");
  EXPECT_TRUE(gives(
      model({node("Add", {"x", "x"}, {"twice"}), call("Unless", {"twice"}, {"y"}, {otherwise})}) +
          unless + square(),
      {16, 4}));
}

TEST(Functions, MayImportAnOpsetThatMeansTheSame) {
  const Names calling{call("F", {"x"}, {"y"})};
  const auto of = [](const string& op, int64_t opset) {
    return function("F", {"a"}, {"b"}, {node(op, {"a"}, {"b"})}, "", opset);
  };
  EXPECT_TRUE(gives(model(calling) + of("Abs", 11), {4, 2}));
  EXPECT_TRUE(gives(model(calling, "", 0) + of("Abs", 13), {4, 2}));
  EXPECT_TRUE(
      refuses(model(calling) + of("Softmax", 11), "Softmax of opset 11", ErrorCode::unsupported));
  EXPECT_TRUE(gives(model({node("Abs", {"x"}, {"y"})}) + of("Unheard", 18), {4, 2}));
  EXPECT_TRUE(refuses(model(calling) + of("Unheard", 18), "Unheard", ErrorCode::unsupported));
}

TEST(Functions, NameTheCallsThatLeadToANode) {
  const string all =
      function("Outer", {"a"}, {"b"}, {call("Inner", {"a"}, {"b"}) + field(3, "mix")}) +
      function("Inner", {"a"}, {"b"}, {node("Add", {"a"}, {"b"}) + field(3, "sum")});
  EXPECT_TRUE(refuses(model({call("Outer", {"x"}, {"y"}) + field(3, "block")}) + all,
                      "Add node 'block/mix/sum'", ErrorCode::invalid_argument));
}

TEST(Functions, MayNotRecurOrGrowPastTheLimits) {
  const auto chain = [](int depth, int calls, const string& last) {
    string all =
        model({call("0", {"x"}, {"y"})}) + function(std::to_string(depth), {"a"}, {"b"}, {last});
    for (int i = 0; i < depth; ++i) {
      const string next = std::to_string(i + 1);
      Names nodes{call(next, {"a"}, {calls == 1 ? "b" : "t"})};
      if (calls == 2) nodes.push_back(call(next, {"t"}, {"b"}));
      all += function(std::to_string(i), {"a"}, {"b"}, nodes);
    }
    return all;
  };
  const string negate = node("Neg", {"a"}, {"b"});
  EXPECT_TRUE(gives(chain(5, 2, negate), {-4, 2}));
  EXPECT_TRUE(
      refuses(chain(3, 1, call("1", {"a"}, {"b"})), "my.1 calls itself", ErrorCode::bad_file));
  EXPECT_TRUE(refuses(chain(40, 1, negate), "max_depth", ErrorCode::limit_exceeded));
  const auto within = [](const string& bytes, const Limits& limits) {
    return [=] { Graph::load_bytes(bytes, {.limits = limits}); };
  };
  EXPECT_TRUE(throws(within(chain(30, 2, negate), {.max_tensors = 10'000}), "max_tensors",
                     ErrorCode::limit_exceeded));
  EXPECT_TRUE(
      throws(within(chain(30, 2, negate + field(3, string(10'000, 'n'))), {.max_bytes = 1 << 20}),
             "max_bytes", ErrorCode::limit_exceeded));
}

// The values 5 and 7, named w.
string sparse(const std::vector<int64_t>& sizes, const std::vector<int64_t>& index_sizes,
              const std::vector<int64_t>& indices) {
  string values = number(1, 2) + number(2, 1) + field(8, "w");
  for (const float value : {5.0F, 7.0F}) protozero::pbf_writer(values).add_float(4, value);
  string places = number(2, 7);
  for (const int64_t size : index_sizes) places += number(1, size);
  for (const int64_t index : indices) places += number(7, index);
  string text = field(1, values) + field(2, places);
  for (const int64_t size : sizes) text += number(3, size);
  return text;
}

TEST(SparseTensors, AreReadAsDense) {
  const string product = node("MatMul", {"x", "w"}, {"y"});
  const auto with = [&](const string& tensor) { return model({product}, field(15, tensor)); };
  EXPECT_TRUE(gives(with(sparse({2, 2}, {2}, {1, 2})), {14, -20}));
  EXPECT_TRUE(gives(with(sparse({2, 2}, {2, 2}, {0, 0, 1, 0})), {-6, 0}));
  const string value =
      field(1, "sparse_value") + field(22, sparse({2, 2}, {2}, {0, 3})) + number(20, 11);
  EXPECT_TRUE(gives(model({node("Constant", {}, {"w"}, {value}), product}), {-20, 14}));
  EXPECT_TRUE(refuses(with(sparse({2, 2}, {2, 2}, {0, 2, 1, 0})), "index 2", ErrorCode::bad_file));
  EXPECT_TRUE(refuses(with(sparse({2, 2}, {1}, {0})), "its indices", ErrorCode::bad_file));
  EXPECT_TRUE(refuses(with(sparse({1 << 30, 1 << 20}, {2}, {0, 1})), "max_bytes",
                      ErrorCode::limit_exceeded));
}

}  // namespace
}  // namespace nestrnn::test
