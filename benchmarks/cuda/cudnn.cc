// The fused cells beside cuDNN's best algorithm, with FMA math. Each call is waited for.
#include <cmath>
#include <limits>
#include <memory>

#include <cudnn.h>

#include "../workloads.h"
#include "timing.h"

namespace nestrnn::bench {
namespace {

// An algorithm that doesn't take a shape is passed over.
struct Refused : std::runtime_error {
  using std::runtime_error::runtime_error;
};

void ensure(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) throw Refused(cudnnGetErrorString(status));
}

template <class T>
std::shared_ptr<T> create(cudnnStatus_t (*make)(T**), cudnnStatus_t (*destroy)(T*)) {
  T* object = nullptr;
  ensure(make(&object));
  return {object, destroy};
}

std::shared_ptr<void> upload(const void* host, size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, std::max<size_t>(bytes, 1)));
  if (host != nullptr) check(cudaMemcpy(memory, host, bytes, cudaMemcpyHostToDevice));
  return {memory, cudaFree};
}

std::shared_ptr<void> random_floats(int64_t count, double limit) {
  const Tensor values = Random(1).uniform({count}, -limit, limit);
  return upload(values.data<float>().data(), count * sizeof(float));
}

double time_cudnn(const Workload& w, cudnnRNNAlgo_t algorithm) {
  const auto narrow = [](int64_t size) { return static_cast<int>(size); };
  const auto handle = create(cudnnCreate, cudnnDestroy);
  const auto dropout = create(cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor);
  ensure(cudnnSetDropoutDescriptor(dropout.get(), handle.get(), 0, nullptr, 0, 0));
  const auto rnn = create(cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor);
  ensure(cudnnSetRNNDescriptor_v8(
      rnn.get(), algorithm, w.gates == 4 ? CUDNN_LSTM : CUDNN_GRU, CUDNN_RNN_DOUBLE_BIAS,
      w.directions == 2 ? CUDNN_BIDIRECTIONAL : CUDNN_UNIDIRECTIONAL, CUDNN_LINEAR_INPUT,
      CUDNN_DATA_FLOAT, CUDNN_DATA_FLOAT, CUDNN_FMA_MATH, narrow(w.features), narrow(w.hidden),
      narrow(w.hidden), narrow(w.layers), dropout.get(), CUDNN_RNN_PADDED_IO_DISABLED));
  if (algorithm == CUDNN_RNN_ALGO_PERSIST_DYNAMIC)
    ensure(cudnnBuildRNNDynamic(handle.get(), rnn.get(), narrow(w.batch)));

  // cuDNN gets its rows sorted and packed for free, which is its fastest layout.
  std::vector<int> lengths = make_lengths(w).to_vector<int>();
  std::ranges::sort(lengths, std::greater<>());
  const auto sequence = [&](int64_t width) {
    auto descriptor = create(cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor);
    ensure(cudnnSetRNNDataDescriptor(descriptor.get(), CUDNN_DATA_FLOAT,
                                     CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED, lengths[0],
                                     narrow(w.batch), narrow(width), lengths.data(), nullptr));
    return descriptor;
  };
  const auto x_layout = sequence(w.features);
  const auto y_layout = sequence(w.directions * w.hidden);
  const auto state_layout = create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  const std::array sizes{narrow(w.layers * w.directions), narrow(w.batch), narrow(w.hidden)};
  const std::array strides{sizes[1] * sizes[2], sizes[2], 1};
  ensure(cudnnSetTensorNdDescriptor(state_layout.get(), CUDNN_DATA_FLOAT, 3, sizes.data(),
                                    strides.data()));

  size_t weight_bytes = 0;
  size_t work_bytes = 0;
  size_t reserve_bytes = 0;
  ensure(cudnnGetRNNWeightSpaceSize(handle.get(), rnn.get(), &weight_bytes));
  ensure(cudnnGetRNNTempSpaceSizes(handle.get(), rnn.get(), CUDNN_FWD_MODE_INFERENCE,
                                   x_layout.get(), &work_bytes, &reserve_bytes));
  const auto weights =
      random_floats(static_cast<int64_t>(weight_bytes / sizeof(float)), 1 / std::sqrt(w.hidden));
  const auto work = upload(nullptr, work_bytes);
  const auto device_lengths = upload(lengths.data(), lengths.size() * sizeof(int));
  const auto x = random_floats(w.steps * w.batch * w.features, 1);
  const auto y = random_floats(w.steps * w.batch * w.directions * w.hidden, 1);
  const auto h = random_floats(sizes[0] * strides[0], 1);
  const auto c = random_floats(sizes[0] * strides[0], 1);
  return median_us([&] {
    ensure(cudnnRNNForward(handle.get(), rnn.get(), CUDNN_FWD_MODE_INFERENCE,
                           static_cast<int32_t*>(device_lengths.get()), x_layout.get(), x.get(),
                           y_layout.get(), y.get(), state_layout.get(), nullptr, h.get(),
                           state_layout.get(), nullptr, c.get(), weight_bytes, weights.get(),
                           work_bytes, work.get(), 0, nullptr));
    check(cudaStreamSynchronize(nullptr));
  });
}

// `notes` receives the time or refusal of each algorithm, by its number.
double time_best_cudnn(const Workload& w, std::string& notes) {
  double best = std::numeric_limits<double>::infinity();
  for (const cudnnRNNAlgo_t algorithm :
       {CUDNN_RNN_ALGO_STANDARD, CUDNN_RNN_ALGO_PERSIST_STATIC,
        CUDNN_RNN_ALGO_PERSIST_STATIC_SMALL_H, CUDNN_RNN_ALGO_PERSIST_DYNAMIC}) {
    try {
      const double us = time_cudnn(w, algorithm);
      notes += fmt::format(" {}:{:.0f}", static_cast<int>(algorithm), us);
      best = std::min(best, us);
    } catch (const Refused& refusal) {
      notes += fmt::format(" {}:{}", static_cast<int>(algorithm), refusal.what());
    }
  }
  if (std::isinf(best)) throw std::runtime_error(fmt::format("cuDNN refused {}:{}", w.name, notes));
  return best;
}

double time_nestrnn(const Workload& w) {
  Session session(make_model(w, Device::cuda()));
  const Nest<Tensor> input = Random(3).normal({w.steps, w.batch, w.features}).to(Device::cuda());
  const RnnOptions options{.lengths = make_lengths(w)};
  RnnResult result;
  return median_us([&] { session.run_into(result, input, options); });
}

void compare() {
  fmt::print("{:<18}{:>11}{:>11}{:>10}\n", "median us", "cuDNN", "nestrnn", "speed-up");
  double logarithms = 0;
  for (const Workload& w : kWorkloads) {
    std::string notes;
    const double theirs = time_best_cudnn(w, notes);
    const double ours = time_nestrnn(w);
    logarithms += std::log(theirs / ours);
    fmt::print("{:<18}{:>11.1f}{:>11.1f}{:>10.2f} {}\n", w.name, theirs, ours, theirs / ours,
               notes);
    std::fflush(stdout);  // so that a time limit loses no row
  }
  fmt::print("geometric mean {:.2f}   (target 1.2)\n", std::exp(logarithms / kWorkloads.size()));
}

}  // namespace
}  // namespace nestrnn::bench

int main() { return nestrnn::bench::run_main(nestrnn::bench::compare); }
