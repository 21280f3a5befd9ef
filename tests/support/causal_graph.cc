#include "support/causal_graph.h"

#include <array>

namespace nestrnn::test {
namespace {

using Ints = std::vector<int64_t>;
using Names = GraphWriter::Names;
using Attributes = std::map<std::string, GraphWriter::Attribute>;

constexpr int64_t kChannels = 3;
constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

// Each layer replaces `x_`, whose axes are time, batch and channels in the order of `layout_`.
class Builder {
 public:
  explicit Builder(Dice& dice) : dice_(dice), batch_(dice.one_of<int64_t>({1, kUnknown})) {}

  CausalGraph build() {
    layout_ = any_layout();
    graph_.input = shape(1, 1);
    graph_.input_axis = time();
    graph_.layers = layout_ + (batch_ == 1 ? ", batch 1:" : ", open batch:");
    graph_.writer.input(x_, shape(kUnknown, batch_));
    for (int64_t count = dice_.between(1, 4); count > 0; --count) add_layer(true);
    arrange(any_layout());
    graph_.output_axis = time();
    graph_.writer.node("Identity", {x_}, {"y"}).output("y", shape(kUnknown, batch_));
    if (dice_.chance(0.25)) add_last_step();
    return graph_;
  }

 private:
  void add_layer(bool may_resize) {
    constexpr std::array kLayers{
        &Builder::recurrent, &Builder::recurrent,      &Builder::loop,
        &Builder::window,    &Builder::window,         &Builder::window,
        &Builder::shift,     &Builder::running_sum,    &Builder::step_counter,
        &Builder::dense,     &Builder::across_channels};
    if (!may_resize || dice_.chance(0.65))
      return (this->*kLayers[dice_.between(0, std::ssize(kLayers) - 1)])();
    (this->*dice_.one_of({&Builder::residual, &Builder::residual, &Builder::strided_window,
                          &Builder::unpadded_window, &Builder::upsample}))();
  }

  void recurrent() {
    const bool is_learned = dice_.chance(0.4);
    arrange("TBC");
    x_ = recur(x_, is_learned);
    graph_.shows_time = true;
  }

  // Over axis 0 of [?, ?, channels].
  std::string recur(const std::string& x, bool is_learned) {
    const auto [op, gates] =
        dice_.one_of<std::pair<const char*, int64_t>>({{"LSTM", 4}, {"GRU", 3}, {"RNN", 1}});
    note(std::string(is_learned ? "learned " : "") + op);
    const Shape matrix{1, gates * kChannels, kChannels};
    Names inputs{x, weights(matrix), weights(matrix), weights({1, 2 * gates * kChannels})};
    if (is_learned) {
      inputs.emplace_back();
      for (int i = gates == 4 ? 2 : 1; i > 0; --i)
        inputs.push_back(for_each_row(weights({1, 1, kChannels})));
    }
    return add("Squeeze", {add(op, inputs, {{"hidden_size", kChannels}}), ints({1})});
  }

  void loop() {
    const bool is_scan = dice_.chance(0.5);
    note(is_scan ? "Scan" : "Loop");
    arrange("TBC");
    const std::string first = for_each_row(weights({1, kChannels}));
    const std::string own = fresh() + "/";
    const Shape row{batch_, kChannels};
    GraphWriter body;
    if (is_scan) {
      body.input(own + "h", row).input(own + "x", row);
    } else {
      body.input(own + "t", {}, DType::int64).input(own + "go", {}, DType::boolean);
      body.input(own + "h", row).node("Gather", {x_, own + "t"}, {own + "x"});
      body.node("Identity", {own + "go"}, {own + "on"}).output(own + "on", {}, DType::boolean);
    }
    body.node("Mul", {own + "h", weights({kChannels})}, {own + "kept"})
        .node("Add", {own + "kept", own + "x"}, {own + "sum"})
        .node("Tanh", {own + "sum"}, {own + "next"})
        .node("Identity", {own + "next"}, {own + "y"})
        .output(own + "next", row)
        .output(own + "y", row);
    const Names outputs{fresh(), fresh()};
    if (is_scan) {
      graph_.writer.node("Scan", {first, x_}, outputs, {{"body", &body}, {"num_scan_inputs", 1}});
    } else {
      const std::string always = constant(full({}, true, DType::boolean));
      graph_.writer.node("Loop", {steps(), always, first}, outputs, {{"body", &body}});
    }
    x_ = outputs[1];
    graph_.shows_time = true;
  }

  struct Window {
    bool is_pool;
    int64_t size;
    int64_t dilation;

    int64_t reach() const { return (size - 1) * dilation; }
  };

  Window any_window() { return {dice_.chance(0.3), dice_.between(2, 4), dice_.between(1, 2)}; }

  void slide(const Window& window, int64_t before, int64_t after, int64_t stride = 1) {
    arrange("BCT");
    // A pool may not be padded by as much as its size.
    if (dice_.chance(0.3) || (window.is_pool && std::max(before, after) >= window.size))
      pad(std::exchange(before, 0), std::exchange(after, 0));
    note(std::string(window.is_pool ? "MaxPool" : "Conv") +
         ::testing::PrintToString(Ints{window.size, window.dilation, stride, before, after}));
    const Attributes attributes{{"kernel_shape", Ints{window.size}},
                                {"dilations", Ints{window.dilation}},
                                {"strides", Ints{stride}},
                                {"pads", Ints{before, after}}};
    x_ = window.is_pool
             ? add("MaxPool", {x_}, attributes)
             : add("Conv", {x_, weights({kChannels, kChannels, window.size}), weights({kChannels})},
                   attributes);
    graph_.shows_time = true;
    graph_.is_exact = graph_.is_exact && window.is_pool;
  }

  // Causal, centred or anywhere between, with as many steps out as in.
  void window() {
    const Window window = any_window();
    const int64_t reach = window.reach();
    if (dice_.chance(0.2)) {
      slide(window, reach, reach);
      return cut(0, -reach);
    }
    const auto after = dice_.one_of<int64_t>({0, reach / 2, dice_.between(0, reach)});
    slide(window, reach - after, after);
  }

  void strided_window() {
    const Window window = any_window();
    const int64_t stride = stride_ > 2 ? 1 : dice_.between(2, 3);
    const int64_t before = dice_.between(0, window.reach());
    slide(window, before, dice_.between(0, window.reach() - before), stride);
    graph_.fewest_steps += (window.reach() + stride) * stride_;
    stride_ *= stride;
  }

  void unpadded_window() {
    const Window window = any_window();
    slide(window, 0, 0);
    graph_.fewest_steps += window.reach() * stride_;
  }

  void upsample() {
    const int64_t stride = dice_.between(2, 3);
    const int64_t size = dice_.between(stride, 2 * stride);
    const int64_t before = dice_.between(0, size - stride);
    const int64_t after = dice_.between(0, size - stride - before);
    note("ConvTranspose" + ::testing::PrintToString(Ints{size, stride, before, after}));
    arrange("BCT");
    x_ = add("ConvTranspose", {x_, weights({kChannels, kChannels, size}), weights({kChannels})},
             {{"strides", Ints{stride}}, {"pads", Ints{before, after}}});
    graph_.shows_time = true;
    graph_.is_exact = false;
  }

  void shift() {
    arrange(any_layout());
    const int64_t by = dice_.between(1, 3);
    switch (dice_.between(0, 2)) {
      case 0: pad(by, 0); return cut(0, -by);
      case 1: pad(0, by); return cut(by, kEnd);
      default:
        note("Concat " + std::to_string(by));
        x_ = add("Concat", {for_each_row(weights(shape(by, 1))), x_}, {{"axis", time()}});
        return cut(0, -by);
    }
  }

  void running_sum() {
    note("CumSum");
    arrange(any_layout());
    x_ = add("Tanh", {add("CumSum", {x_, number(time())}, {{"exclusive", dice_.between(0, 1)}})});
  }

  void step_counter() {
    note("Range");
    arrange("TBC");
    const std::string counts = add("Range", {number(0), steps(), number(1)});
    const std::string column = add("Unsqueeze", {add("Cast", {counts}, {{"to", 1}}), ints({1, 2})});
    x_ = add("Add", {x_, add("Tanh", {add("Mul", {column, weights({kChannels}, 0.1)})})});
  }

  void dense() {
    note("merged MatMul");
    arrange(dice_.one_of({"TBC", "BTC"}));
    const std::string rows = add("Reshape", {x_, ints({-1, kChannels})});
    const std::string product = add("MatMul", {rows, weights({kChannels, kChannels})});
    x_ = add("Reshape", {product, add("Shape", {x_})});
    graph_.is_exact = false;
  }

  // As a frequency GRU does: each step of each stream is a sequence of its channels.
  void across_channels() {
    note("across channels");
    arrange(dice_.one_of({"TBC", "BTC"}));
    const std::string rows = add("Reshape", {x_, ints({-1, kChannels, 1})});
    const std::string wide = add("Mul", {rows, weights({kChannels})});
    const std::string y = recur(add("Transpose", {wide}, {{"perm", Ints{1, 0, 2}}}), false);
    const std::string final_step = add("Gather", {y, number(-1)});
    x_ = add("Reshape", {final_step, add("Shape", {x_})});
  }

  void residual() {
    const std::string start = x_;
    const std::string layout = layout_;
    Names branches;
    for (const int64_t count : {dice_.between(0, 1), dice_.between(1, 2)}) {
      note(branches.empty() ? "(" : "+");
      x_ = start;
      layout_ = layout;
      for (int64_t i = 0; i < count; ++i) add_layer(false);
      arrange(layout);
      branches.push_back(x_);
    }
    note(")");
    x_ = add("Add", branches);
  }

  void add_last_step() {
    note("last step");
    graph_.writer.node("Gather", {x_, number(-1)}, {"last"}, {{"axis", time()}})
        .output("last", shape(kUnknown, batch_).without_axis(time()));
  }

  void pad(int64_t before, int64_t after) {
    const auto value = dice_.one_of<float>({0, 0.5});
    note("Pad" + ::testing::PrintToString(std::tuple(before, after, value)));
    Ints pads(6);
    pads[time()] = before;
    pads[3 + time()] = after;
    x_ = add("Pad", {x_, ints(pads), constant(full({}, value))});
  }

  void cut(int64_t begin, int64_t end) {
    note(end < 0 ? "Slice to " + std::to_string(end) : "Slice from " + std::to_string(begin));
    x_ = add("Slice", {x_, ints({begin}), ints({end}), ints({time()})});
  }

  void arrange(const std::string& layout) {
    if (layout == layout_) return;
    Ints order;
    for (const char axis : layout) order.push_back(static_cast<int64_t>(layout_.find(axis)));
    x_ = add("Transpose", {x_}, {{"perm", order}});
    layout_ = layout;
  }

  // Broadcasts a constant whose batch axis is as far from the last as that of `x_`.
  std::string for_each_row(const std::string& value) {
    if (batch_ == 1) return value;
    const auto axis = static_cast<int64_t>(layout_.find('B'));
    Names sizes{add("Gather", {add("Shape", {x_}), ints({axis})})};
    if (axis < 2) sizes.push_back(ints(Ints(2 - axis, 1)));
    return add("Expand", {value, add("Concat", sizes, {{"axis", 0}})});
  }

  std::string any_layout() { return dice_.one_of({"TBC", "BTC", "BCT"}); }
  int time() const { return static_cast<int>(layout_.find('T')); }
  std::string steps() { return add("Gather", {add("Shape", {x_}), number(time())}); }

  Shape shape(int64_t steps, int64_t batch) const {
    Shape sizes;
    for (const char axis : layout_) {
      const int64_t fixed = axis == 'B' ? batch : kChannels;
      sizes.push_back(axis == 'T' ? steps : fixed);
    }
    return sizes;
  }

  void note(const std::string& layer) { graph_.layers += " " + layer; }
  std::string fresh() { return "v" + std::to_string(names_++); }

  std::string add(const std::string& op, const Names& inputs, const Attributes& attributes = {}) {
    std::string name = fresh();
    graph_.writer.node(op, inputs, {name}, attributes);
    return name;
  }

  std::string constant(const Tensor& value) {
    std::string name = fresh();
    graph_.writer.constant(name, value);
    return name;
  }

  std::string weights(const Shape& sizes, double limit = 0.5) {
    return constant(dice_.tensor(sizes, DType::float32, limit));
  }
  std::string ints(const Ints& values) {
    return constant(Tensor::of<int64_t>(values, {std::ssize(values)}));
  }
  std::string number(int64_t value) { return constant(full({}, value, DType::int64)); }

  Dice& dice_;
  int64_t batch_;
  CausalGraph graph_;
  std::string x_ = "x";
  std::string layout_;
  int64_t stride_ = 1;  // the product of all so far
  int names_ = 0;
};

}  // namespace

CausalGraph random_causal_graph(Dice& dice) { return Builder(dice).build(); }

}  // namespace nestrnn::test
