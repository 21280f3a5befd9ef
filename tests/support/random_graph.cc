#include "support/random_graph.h"

#include <array>

#include "support/random_nodes.h"

namespace nestrnn::test {
namespace {

using Value = GraphValue;
using Values = GraphBuilder::Values;

const std::vector<Recipe>& recipes() {
  static const std::vector<Recipe> all = [] {
    std::vector<Recipe> list;
    for (const auto family :
         {elementwise_recipes, movement_recipes, indexing_recipes, layer_recipes, control_recipes})
      std::ranges::move(family(), std::back_inserter(list));
    return list;
  }();
  return all;
}

void add(GraphBuilder& g, const Recipe& recipe) {
  g.note(recipe.name);
  recipe.add(g, recipe.name);
}

// New values for `count` positions of the state along `axis`.
Value frames(GraphBuilder& g, const Value& state, int axis, int64_t count) {
  Shape shape = state.shape;
  shape[axis] = count;
  const Value x = g.any(state.dtype, shape);
  return x.growth > 0 ? g.bounded(x) : x;
}

// Prefers an axis that is long enough to shift along.
int long_axis(GraphBuilder& g, const Value& state) {
  for (const int64_t axis : g.permutation(state.rank())) {
    if (state.shape.begin()[axis] > 1) return static_cast<int>(axis);
  }
  return 0;
}

Value shifted(GraphBuilder& g, const Value& cache, int axis, bool appends) {
  const int64_t size = cache.shape[axis];
  const int64_t count = g.chance(0.6) ? 1 : g.between(1, size);
  const Value fresh = frames(g, cache, axis, count);
  if (g.chance(0.5)) {
    return appends ? g.concat({g.slice(cache, axis, count, size), fresh}, axis)
                   : g.concat({fresh, g.slice(cache, axis, 0, size - count)}, axis);
  }
  const Value window = g.concat(appends ? Values{cache, fresh} : Values{fresh, cache}, axis);
  g.keep(window);
  return appends ? g.slice(window, axis, count, size + count) : g.slice(window, axis, 0, size);
}

// `x[..., begin:begin + n, ...] = part`, as PyTorch exports it.
Value assigned(GraphBuilder& g, const Value& x, int axis, int64_t begin, const Value& part) {
  const Shape leading(std::span(part.shape.begin(), axis + 1));
  std::vector<Tensor> coordinates;
  for (int i = 0; i <= axis; ++i) {
    Tensor line = arange(leading[i]) + (i == axis ? begin : 0);
    while (line.rank() < leading.rank() - i) line = expand_dims(line, 1);
    coordinates.push_back(broadcast_to(line, leading));
  }
  return g.apply("ScatterND", {x, g.constant(stack(coordinates, -1)), part});
}

Value replace(GraphBuilder& g, const Value& state) {
  return g.bounded(g.any(state.dtype, state.shape));
}

Value accumulate(GraphBuilder& g, const Value& state) {
  return g.apply(state.dtype == DType::boolean ? "Xor" : "Add", {state, replace(g, state)});
}

template <bool kAppends>
Value shift(GraphBuilder& g, const Value& state) {
  return shifted(g, state, long_axis(g, state), kAppends);
}

Value shift_by_scatter(GraphBuilder& g, const Value& state) {
  const int axis = long_axis(g, state);
  const int64_t size = state.shape[axis];
  const Value moved = assigned(g, state, axis, 0, g.slice(state, axis, 1, size));
  return assigned(g, moved, axis, size - 1, frames(g, state, axis, 1));
}

// Two layers' caches in one tensor, each of which shifts by itself.
Value shift_in_parts(GraphBuilder& g, const Value& state) {
  const int axis = long_axis(g, state);
  const int64_t size = state.shape[axis];
  if (size == 1) return shift<true>(g, state);
  const int64_t cut = g.between(1, size - 1);
  Values parts{g.slice(state, axis, 0, cut), g.slice(state, axis, cut, size)};
  for (Value& part : parts) {
    const int along = long_axis(g, part);
    part = shifted(g, part, along, g.chance(0.7));
  }
  if (g.chance(0.5)) return g.concat(parts, axis);
  return assigned(g, assigned(g, state, axis, 0, parts[0]), axis, cut, parts[1]);
}

Value rotate(GraphBuilder& g, const Value& state) {
  const int axis = long_axis(g, state);
  return g.concat({g.slice(state, axis, 1, state.shape[axis]), g.slice(state, axis, 0, 1)}, axis);
}

Value overwrite_part(GraphBuilder& g, const Value& state) {
  const int axis = long_axis(g, state);
  const int64_t begin = g.between(0, state.shape[axis] - 1);
  const int64_t count = g.between(1, state.shape[axis] - begin);
  return assigned(g, state, axis, begin, frames(g, state, axis, count));
}

Value pass_through(GraphBuilder& /*g*/, const Value& state) { return state; }

struct StateRecipe {
  const char* name;
  Value (*update)(GraphBuilder& g, const Value& state);
  bool swaps = false;  // There are two states, and each takes the other's update.
};

constexpr auto kStateRecipes = std::to_array<StateRecipe>({
    {"replaced state", replace},
    {"accumulated state", accumulate},
    {"state shifted left", shift<true>},
    {"state shifted right", shift<false>},
    {"state shifted by ScatterND", shift_by_scatter},
    {"state shifted in parts", shift_in_parts},
    {"rotated state", rotate},
    {"partly overwritten state", overwrite_part},
    {"unchanged state", pass_through},
    {"swapped states", pass_through, true},
    {"swapped and shifted states", shift<true>, true},
});

class Generator {
 public:
  explicit Generator(uint64_t seed) : seed_(seed), g_(seed), is_open_(g_.chance(0.3)) {}

  RandomGraph draw() {
    add_inputs();
    std::vector<std::function<void()>> steps;
    const size_t featured = seed_ % (recipes().size() + kStateRecipes.size());
    if (featured < recipes().size()) {
      steps.emplace_back([=, this] { add(g_, recipes()[featured]); });
    } else {
      steps.push_back(add_state(kStateRecipes[featured - recipes().size()]));
    }
    for (int64_t i = g_.one_of({0, 1, 1, 2, 2, 3, 3, 4}); i > 0; --i)
      steps.push_back(add_state(kStateRecipes[g_.between(0, std::ssize(kStateRecipes) - 1)]));
    for (int64_t i = g_.one_of({1, 3, 6, 10, 16}); i > 0; --i)
      steps.emplace_back([this] { add_random_node(g_); });
    for (const int64_t i : g_.permutation(std::ssize(steps))) steps[i]();
    add_outputs();
    graph_.writer = g_.writer();
    graph_.listing = g_.listing();
    graph_.kinds = g_.kinds();
    return graph_;
  }

 private:
  void add_inputs() {
    const auto add_input = [&](const Shape& shape, DType dtype) {
      g_.keep(graph_.inputs.emplace_back(g_.input(shape, dtype, is_open_)));
    };
    for (const DType dtype : {DType::boolean, DType::int32, DType::int64, DType::float32}) {
      if (g_.chance(0.5)) add_input(g_.shape(g_.between(0, 3)), dtype);
    }
    if (g_.chance(0.05)) add_input({1, 0, 2}, DType::float32);
    add_input(g_.shape(g_.between(2, 4)), DType::float32);
  }

  // Declares the inputs now, and returns the step that writes their updates.
  std::function<void()> add_state(const StateRecipe& recipe) {
    const Shape shape = g_.shape(g_.between(1, 4));
    const DType dtype =
        g_.chance(0.7) ? DType::float32
                       : g_.one_of({DType::int64, DType::int32, DType::float64, DType::boolean});
    if (is_integer(dtype)) g_.note("integer state");
    Values states;
    for (int i = 0; i < (recipe.swaps ? 2 : 1); ++i) {
      graph_.state.push_back(states.emplace_back(g_.input(shape, dtype, is_open_)));
      if (g_.chance(0.8)) g_.keep(states.back());
    }
    return [=, this] {
      g_.note(recipe.name);
      for (size_t i = 0; i < states.size(); ++i) {
        const Value next = recipe.update(g_, states[states.size() - 1 - i]);
        const Value named = g_.apply("Identity", {next});
        g_.output(named, is_open_);
        graph_.state_pairs.push_back({states[i].name, named.name});
        if (g_.chance(0.5)) g_.keep(next);
      }
    };
  }

  // Every result that no node reads is an output, so that no fault hides in dead code.
  void add_outputs() {
    Values outputs = g_.unread();
    outputs.push_back(g_.any());
    if (g_.chance(0.2)) {
      g_.note("input as output");
      outputs.push_back(graph_.inputs.front());
    }
    if (g_.chance(0.2)) {
      g_.note("constant as output");
      outputs.push_back(g_.constant(g_.tensor(g_.shape(2))));
    }
    if (g_.chance(0.2)) {
      g_.note("one value as two outputs");
      outputs.push_back(g_.apply("Identity", {outputs.front()}));
    }
    std::set<std::string> names;
    for (const Value& y : outputs) {
      if (names.insert(y.name).second) g_.output(y, is_open_);
    }
  }

  uint64_t seed_;
  GraphBuilder g_;
  bool is_open_;  // whether the ports' axes of size 1 are declared open
  RandomGraph graph_;
};

}  // namespace

void add_random_node(GraphBuilder& g) {
  int total = 0;
  for (const Recipe& recipe : recipes()) total += recipe.weight;
  int64_t rest = g.between(0, total - 1);
  for (const Recipe& recipe : recipes()) {
    rest -= recipe.weight;
    if (rest < 0) return add(g, recipe);
  }
}

RandomGraph random_graph(uint64_t seed) { return Generator(seed).draw(); }

std::vector<std::string> recipe_names() {
  std::vector<std::string> names;
  for (const Recipe& recipe : recipes()) names.push_back(recipe.name);
  for (const StateRecipe& recipe : kStateRecipes) names.emplace_back(recipe.name);
  return names;
}

}  // namespace nestrnn::test
