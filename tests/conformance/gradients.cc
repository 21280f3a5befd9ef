// The family gradients. It runs the other families' ops, with some of their arguments swapped for
// the tensors that value_and_grad follows.
#include "conformance/harness.h"

namespace nestrnn::test {
namespace {

using Named = std::vector<std::pair<std::string, Tensors>>;

std::optional<Nest<bool>> read_mask(const Json& mask) {
  if (mask.is_null()) return std::nullopt;
  return map_structure([](const Json& leaf) { return leaf.get<bool>(); }, read_tree(mask));
}

Json run_trainable(const Args& a) {
  TrainableInitialState state(a.tree("values"), read_mask(a.json("mask")));
  const Tensors before = state(a.integer("batch_size"));
  state.assign(map_structure([](const Tensor& x) { return full_like(x, 1); }, state.values()));
  return {{"before", write(before)}, {"after", write(state(a.integer("batch_size")))}};
}

// Each tensor under `json` that is a weight, by its JSON pointer.
void find_weights(const Json& json, const std::string& pointer, Device device, Named& found) {
  const bool is_weight = pointer.find("/weights/") != std::string::npos ||
                         pointer == "/embedding" || pointer == "/projection";
  if (is_weight) {
    found.emplace_back(pointer, read_tensor(json, device));
  } else if (json.is_structured() && (pointer.empty() || pointer.starts_with("/cell"))) {
    for (const auto& item : json.items())
      find_weights(item.value(), pointer + "/" + item.key(), device, found);
  }
}

class Problem {
 public:
  explicit Problem(const Args& args) : args_(args) {
    for (const auto& mask : args.json("masks").items())
      states_.try_emplace(mask.key(), args.tree(mask.key()), read_mask(mask.value()));
  }

  Tensors parameters() const {
    Named named;
    for (const auto& [name, state] : states_) named.emplace_back(name, state.parameters());
    return dict_of(named);
  }

  // Returns all the values, frozen ones too.
  Tensors assign(const Tensors& parameters) {
    Named named;
    for (auto& [name, state] : states_) {
      state.assign(parameters[name]);
      named.emplace_back(name, state.values());
    }
    return dict_of(named);
  }

  Tensor loss(const Tensors& parameters, Substitutes substitutes) const {
    for (const auto& [name, state] : states_)
      substitutes[&args_.json(name)] = state(args_.integer("batch_size"), parameters[name]);
    const Tensors result = run_loop(args_.text("loop"), args_.substituting(substitutes));
    Tensor sum = zeros({}, DType::float64, args_.device());
    for (const auto& part : args_.json("targets").items()) {
      const auto add = [&](const Tensor& target, const Tensor& got) {
        if (target.defined()) sum = sum + 0.5 * reduce_sum((got - target) * (got - target));
      };
      map_structure(add, args_["targets"].tree(part.key()), result[part.key()]);
    }
    return sum;
  }

 private:
  Args args_;
  std::map<std::string, TrainableInitialState> states_;
};

Json run_gradient(const Args& a) {
  const Problem problem(a);
  Named weights;
  find_weights(a.json(), "", a.device(), weights);
  const auto loss = [&](const Tensors& given) {
    Substitutes substitutes;
    if (a.has("inputs")) substitutes[&a.json("inputs")] = given[1];
    for (const auto& weight : weights)
      substitutes[&a.json().at(Json::json_pointer(weight.first))] = given[2][weight.first];
    return problem.loss(given[0], substitutes);
  };
  const auto [value, gradients] =
      value_and_grad(loss, tuple(problem.parameters(),
                                 a.has("inputs") ? a.tree("inputs") : Tensors(), dict_of(weights)));
  Json d_weights = Json::object();
  for (const auto& weight : weights)
    d_weights[weight.first] = write_tensor(gradients[2][weight.first]);
  return {{"loss", value.item<double>()},
          {"d_states", write_parts(gradients[0])},
          {"d_inputs", a.has("inputs") ? write(gradients[1]) : Json()},
          {"d_weights", d_weights}};
}

Optimizer read_optimizer(const Args& o) {
  if (o.text("type") == "sgd") return Optimizer(Sgd{o.number("lr")});
  if (o.text("type") != "adam") not_understood("the optimizer " + o.text("type"));
  return Optimizer(Adam{o.number("lr"), o.number("beta1"), o.number("beta2"), o.number("epsilon")});
}

Json run_train(const Args& a) {
  Problem problem(a);
  Optimizer optimizer = read_optimizer(a["optimizer"]);
  Json steps = Json::array();
  for (int step = 0; step < 5; ++step) {
    const auto [value, gradients] = value_and_grad(
        [&](const Tensors& given) { return problem.loss(given, {}); }, problem.parameters());
    const Tensors values = problem.assign(optimizer.step(problem.parameters(), gradients));
    steps.push_back({{"loss", value.item<double>()}, {"states", write_parts(values)}});
  }
  return steps;
}

}  // namespace

Ops gradient_ops() {
  std::set<std::string> arguments{"loop", "batch_size", "masks", "targets", "optimizer"};
  for (Ops ops : {loop_ops(), raw_rnn_ops()}) {
    for (auto& op : ops) arguments.merge(op.second.arguments);
  }
  return {{"trainable_state", {{"values", "mask", "batch_size"}, run_trainable}},
          {"gradient", {arguments, run_gradient}},
          {"train", {arguments, run_train}}};
}

}  // namespace nestrnn::test
