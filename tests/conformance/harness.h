// Runs the reference cases, whose values TensorFlow computed. README.md here gives their format.
// Whatever the harness doesn't understand is a std::exception that is no nestrnn::Error, and so
// fails a case, even one that expects an error.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "support/common.h"

namespace nestrnn::test {

using Json = nlohmann::json;

/// Values to read in place of some parts of the JSON.
using Substitutes = std::map<const Json*, Tensors>;

/// The arguments of a case, with tensors read onto one device.
class Args {
 public:
  Args(const Json& json, Device device, const Substitutes* substitutes = nullptr)
      : json_(json), device_(device), substitutes_(substitutes) {}

  Device device() const { return device_; }
  const Json& json() const { return json_; }
  const Json& json(const std::string& key) const { return json_.at(key); }
  bool has(const std::string& key) const { return json_.contains(key) && !json_.at(key).is_null(); }
  Args with(const Json& part) const { return {part, device_, substitutes_}; }
  Args substituting(const Substitutes& substitutes) const { return {json_, device_, &substitutes}; }
  Args operator[](const std::string& key) const { return with(json(key)); }

  bool flag(const std::string& key) const { return json(key).get<bool>(); }
  int64_t integer(const std::string& key) const { return json(key).get<int64_t>(); }
  double number(const std::string& key) const { return has(key) ? json(key).get<double>() : 0; }
  std::string text(const std::string& key) const {
    return has(key) ? json(key).get<std::string>() : "";
  }

  /// None where the argument is null.
  Tensor tensor(const std::string& key) const;
  Tensors tree(const std::string& key) const;
  std::vector<Tensors> trees(const std::string& key) const;

 private:
  bool is_substituted(const std::string& key) const {
    return substitutes_ != nullptr && substitutes_->contains(&json(key));
  }

  const Json& json_;
  Device device_;
  const Substitutes* substitutes_;
};

struct Op {
  std::set<std::string> arguments;  // all that it understands
  std::function<Json(const Args& args)> run;
};

using Ops = std::map<std::string, Op>;

/// Registers a test for each case of `family`.json, in the suite `family`.
void register_family(const std::string& family, const Ops& ops, Device device);

/// Registers every family.
void register_conformance(Device device);

[[noreturn]] void not_understood(const std::string& what);

/// A tree with its payloads still as JSON; None is null.
Nest<Json> read_tree(const Json& tree);
Json write_tree(const Nest<Json>& nest);

DType read_dtype(const std::string& name);
Tensor read_tensor(const Json& json, Device device);
Json write_tensor(const Tensor& tensor);
Tensors read_tensors(const Json& tree, Device device);
Json write(const Tensors& nest);
Json write(const std::vector<Tensors>& nests);

/// A dict as a JSON object of trees.
Json write_parts(const Tensors& parts);

/// Each leaf in a tuple of one: the fault of structure that some cases ask for.
Tensors wrap_leaves(const Tensors& nest);

/// Where the two differ, or nothing.
std::string difference(const Json& got, const Json& want);

/// The cell that a case describes, in TensorFlow's layout.
Cell read_cell(const Args& cell);

/// The parts of the result of a loop that gradients go through, as a dict.
Tensors run_loop(const std::string& name, const Args& args);
Tensors run_raw_rnn(const Args& args);

Ops gradient_ops();
Ops nest_ops();
Ops composite_ops();
Ops batching_ops();
Ops control_flow_ops();
Ops row_ops();
Ops loop_ops();
Ops raw_rnn_ops();

}  // namespace nestrnn::test
