#include "conformance/harness.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>

namespace nestrnn::test {
namespace {

void run_case(const Json& json, const Ops& ops, Device device) {
  const std::string name = json.at("op");
  if (!ops.contains(name)) not_understood("the op " + name);
  const Op& op = ops.at(name);
  for (const auto& item : json.at("args").items()) {
    if (!op.arguments.contains(item.key())) not_understood("the argument " + item.key());
  }
  const Args args(json.at("args"), device);
  if (!json.contains("error")) {
    EXPECT_EQ(difference(op.run(args), json.at("expect")), "") << json.at("note");
    return;
  }
  const std::map<std::string, ErrorCode> codes{{"TypeError", ErrorCode::type_mismatch},
                                               {"ValueError", ErrorCode::invalid_argument},
                                               {"InvalidArgument", ErrorCode::invalid_argument}};
  EXPECT_TRUE(throws([&] { op.run(args); }, "", codes.at(json.at("error")))) << json.at("note");
}

class FunctionTest : public ::testing::Test {
 public:
  explicit FunctionTest(std::function<void()> body) : body_(std::move(body)) {}
  void TestBody() override { body_(); }

 private:
  std::function<void()> body_;
};

void register_test(const std::string& suite, const std::string& name,
                   const std::function<void()>& body) {
  ::testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                          [=]() -> ::testing::Test* { return new FunctionTest(body); });
}

}  // namespace

void not_understood(const std::string& what) { throw std::logic_error("not understood: " + what); }

void register_family(const std::string& family, const Ops& ops, Device device) {
  const char* chosen = std::getenv("NESTRNN_CONFORMANCE_DIR");
  const std::filesystem::path folder =
      chosen != nullptr && *chosen != '\0' ? chosen : NESTRNN_CONFORMANCE_CASES;
  const std::filesystem::path file = folder / (family + ".json");
  const Json cases = Json::parse(std::ifstream(file), nullptr, false);
  if (!cases.is_array() || cases.empty()) {
    return register_test(family, "has_cases", [=] { FAIL() << "no cases in " << file; });
  }
  const auto shared_ops = std::make_shared<const Ops>(ops);
  for (const Json& json : cases) {
    register_test(family, json.at("id"), [=] { run_case(json, *shared_ops, device); });
  }
}

void register_conformance(Device device) {
  register_family("nest", nest_ops(), device);
  register_family("composites", composite_ops(), device);
  register_family("batching", batching_ops(), device);
  register_family("control_flow", control_flow_ops(), device);
  register_family("gradients", gradient_ops(), device);
  register_family("ops", row_ops(), device);
  register_family("loops", loop_ops(), device);
  register_family("raw_rnn", raw_rnn_ops(), device);
}

Tensor Args::tensor(const std::string& key) const {
  if (is_substituted(key)) return substitutes_->at(&json(key));
  return json(key).is_null() ? Tensor() : read_tensor(json(key), device_);
}

Tensors Args::tree(const std::string& key) const {
  if (is_substituted(key)) return substitutes_->at(&json(key));
  return json(key).is_null() ? Tensors() : read_tensors(json(key), device_);
}

std::vector<Tensors> Args::trees(const std::string& key) const {
  std::vector<Tensors> result;
  for (const Json& tree : json(key)) result.push_back(read_tensors(tree, device_));
  return result;
}

}  // namespace nestrnn::test
