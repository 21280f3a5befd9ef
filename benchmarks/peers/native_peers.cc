// Times ONNX Runtime, OpenVINO and oneDNN through their C++ APIs and prints the median microseconds
// a call. Loading, weight packing and buffer allocation stay outside the timed region.
//
//   native_peers SECONDS THREADS ort|openvino MODEL NAME:TYPE:D0xD1:FILE...   (TYPE: ONNX's number)
//   native_peers SECONDS THREADS dnnl CELL LAYERS DIRECTIONS FEATURES HIDDEN BATCH STEPS
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <fstream>
#include <functional>
#include <iterator>
#include <map>
#include <random>
#include <sstream>
#include <string>
#include <vector>

#include <dnnl.hpp>
#include <omp.h>
#include <onnxruntime_cxx_api.h>
#include <openvino/openvino.hpp>

namespace {

using Args = std::vector<std::string>;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// Short calls are timed in groups of about 200 microseconds, so that the clock's cost vanishes.
double median_us(double seconds, const std::function<void()>& call) {
  int warm_calls = 0;
  const double warm_start = now();
  while (warm_calls < 3 || now() - warm_start < seconds / 5) call(), ++warm_calls;
  const int group = std::max(1, static_cast<int>(200e-6 * warm_calls / (now() - warm_start)));

  std::vector<double> samples;
  for (const double end = now() + seconds; samples.size() < 5 || now() < end;) {
    const double start = now();
    for (int i = 0; i < group; ++i) call();
    samples.push_back((now() - start) / group * 1e6);
  }
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

Args split(const std::string& text, char separator) {
  Args parts;
  std::istringstream in(text);
  for (std::string part; std::getline(in, part, separator);) parts.push_back(part);
  return parts;
}

double time_onnxruntime(double seconds, int threads, const Args& args) {
  Ort::Env env(ORT_LOGGING_LEVEL_ERROR);
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads).SetGraphOptimizationLevel(ORT_ENABLE_ALL);
  Ort::Session session(env, args[0].c_str(), options);
  Ort::AllocatorWithDefaultOptions allocator;

  Args input_names;
  std::vector<Ort::Value> inputs;
  for (size_t i = 1; i < args.size(); ++i) {
    const Args field = split(args[i], ':');
    std::vector<int64_t> shape;
    for (const auto& dim : split(field[2], 'x')) shape.push_back(std::stoll(dim));
    const auto type = static_cast<ONNXTensorElementDataType>(std::stoi(field[1]));
    inputs.push_back(Ort::Value::CreateTensor(allocator, shape.data(), shape.size(), type));
    std::ifstream file(field[3], std::ios::binary);
    std::copy(std::istreambuf_iterator<char>(file), {}, inputs.back().GetTensorMutableData<char>());
    input_names.push_back(field[0]);
  }
  const Args output_names = session.GetOutputNames();
  std::vector<const char*> in, out;
  for (const auto& name : input_names) in.push_back(name.c_str());
  for (const auto& name : output_names) out.push_back(name.c_str());

  const Ort::RunOptions run;
  auto outputs = session.Run(run, in.data(), inputs.data(), in.size(), out.data(), out.size());
  return median_us(seconds, [&] {
    session.Run(run, in.data(), inputs.data(), in.size(), out.data(), outputs.data(), out.size());
  });
}

// Shapes are fixed, which is OpenVINO's best case, and the arithmetic is held to float32.
double time_openvino(double seconds, int threads, const Args& args) {
  ov::Core core;
  const auto model = core.read_model(args[0]);
  std::map<std::string, ov::PartialShape> shapes;
  for (size_t i = 1; i < args.size(); ++i) {
    const Args field = split(args[i], ':');
    ov::Shape shape;
    for (const auto& dim : split(field[2], 'x')) shape.push_back(std::stoull(dim));
    shapes[field[0]] = shape;
  }
  model->reshape(shapes);
  auto request =
      core.compile_model(model, "CPU", ov::inference_num_threads(threads), ov::num_streams(1),
                         ov::hint::inference_precision(ov::element::f32))
          .create_infer_request();
  for (size_t i = 1; i < args.size(); ++i) {
    const Args field = split(args[i], ':');
    std::ifstream file(field[3], std::ios::binary);
    std::copy(std::istreambuf_iterator<char>(file), {},
              static_cast<char*>(request.get_tensor(field[0]).data()));
  }
  return median_us(seconds, [&] { request.infer(); });
}

// One primitive a layer, since oneDNN stacks layers only when their sizes agree.
double time_onednn(double seconds, int threads, const Args& args) {
  using dnnl::memory;
  using tag = memory::format_tag;
  omp_set_num_threads(threads);
  const bool lstm = args[0] == "lstm";
  const memory::dim layers = std::stol(args[1]), dirs = std::stol(args[2]);
  const memory::dim hidden = std::stol(args[4]), batch = std::stol(args[5]);
  const memory::dim steps = std::stol(args[6]), gates = lstm ? 4 : 3;
  memory::dim features = std::stol(args[3]);

  dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  dnnl::stream stream(engine);
  std::mt19937 random(1);
  const auto desc = [](memory::dims dims, tag layout) {
    return memory::desc(dims, memory::data_type::f32, layout);
  };
  const auto filled = [&](memory::dims dims, tag layout, float scale) {
    memory values(desc(dims, layout), engine);
    std::uniform_real_distribution<float> draw(-scale, scale);
    std::generate_n(static_cast<float*>(values.get_data_handle()),
                    values.get_desc().get_size() / sizeof(float), [&] { return draw(random); });
    return values;
  };
  const float scale = 1 / std::sqrt(static_cast<float>(hidden));
  const auto packed = [&](memory::dims dims, const memory::desc& wanted) {
    memory plain = filled(dims, tag::ldigo, scale), result(wanted, engine);
    dnnl::reorder(plain, result).execute(stream, plain, result);
    stream.wait();
    return result;
  };

  std::vector<std::pair<dnnl::primitive, std::unordered_map<int, memory>>> plan;
  memory x = filled({steps, batch, features}, tag::tnc, 1);
  for (memory::dim layer = 0; layer < layers; ++layer) {
    const auto state = [&] { return filled({1, dirs, batch, hidden}, tag::ldnc, 0.5F); };
    const memory y = filled({steps, batch, dirs * hidden}, tag::tnc, 1), h = state();
    const memory bias = filled({1, dirs, 4, hidden}, tag::ldgo, scale);
    const memory::dims wx{1, dirs, features, gates, hidden}, wh{1, dirs, hidden, gates, hidden};
    const auto kind = dnnl::prop_kind::forward_inference;
    const auto direction = dirs == 2 ? dnnl::rnn_direction::bidirectional_concat
                                     : dnnl::rnn_direction::unidirectional_left2right;
    dnnl::primitive_attr attributes;
    attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    const auto add = [&](const dnnl::rnn_primitive_desc_base& pd) {
      plan.push_back({dnnl::primitive(pd.get()),
                      {{DNNL_ARG_SRC_LAYER, x},
                       {DNNL_ARG_SRC_ITER, h},
                       {DNNL_ARG_WEIGHTS_LAYER, packed(wx, pd.weights_layer_desc())},
                       {DNNL_ARG_WEIGHTS_ITER, packed(wh, pd.weights_iter_desc())},
                       {DNNL_ARG_BIAS, bias},
                       {DNNL_ARG_DST_LAYER, y},
                       {DNNL_ARG_DST_ITER, state()},
                       {DNNL_ARG_SCRATCHPAD, memory(pd.scratchpad_desc(), engine)}}});
    };
    const memory::desc s = h.get_desc();
    if (lstm) {
      add(dnnl::lstm_forward::primitive_desc(engine, kind, direction, x.get_desc(), s, s,
                                             desc(wx, tag::any), desc(wh, tag::any),
                                             bias.get_desc(), y.get_desc(), s, s, attributes));
      plan.back().second.insert({{DNNL_ARG_SRC_ITER_C, state()}, {DNNL_ARG_DST_ITER_C, state()}});
    } else {
      add(dnnl::lbr_gru_forward::primitive_desc(engine, kind, direction, x.get_desc(), s,
                                                desc(wx, tag::any), desc(wh, tag::any),
                                                bias.get_desc(), y.get_desc(), s, attributes));
    }
    x = y;
    features = dirs * hidden;
  }
  return median_us(seconds, [&] {
    for (auto& [primitive, arguments] : plan) primitive.execute(stream, arguments);
    stream.wait();
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 5) return std::fputs("usage: see the top of native_peers.cc\n", stderr), 2;
  const std::string peer = argv[3];
  const std::map<std::string, decltype(&time_onednn)> timers{
      {"ort", time_onnxruntime}, {"openvino", time_openvino}, {"dnnl", time_onednn}};
  try {
    std::printf("%.3f\n", timers.at(peer)(std::stod(argv[1]), std::stoi(argv[2]),
                                          Args(argv + 4, argv + argc)));
  } catch (const std::exception& error) {
    return std::fprintf(stderr, "%s: %s\n", peer.c_str(), error.what()), 1;
  }
}
