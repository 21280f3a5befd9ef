// nestrnn_soak SECONDS: holds a batcher at 90% of its capacity, with 10,000 streams that open,
// close, move and send bad chunks. Every answer must have the bits of its stream run alone.
#include <atomic>
#include <cstring>
#include <fstream>
#include <iostream>
#include <thread>

#include <unistd.h>

#include "support/dice.h"
#include "support/stream_graphs.h"

namespace nestrnn::test {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr int64_t kStreams = 10'000;
constexpr int64_t kRecordings = 32;
constexpr int64_t kFrames = 50;
constexpr double kLoad = 0.9;

double resident_megabytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return static_cast<double>(pages * sysconf(_SC_PAGESIZE)) / 1e6;
}

struct Frame {
  Tensors input;  // [1, ...]
  std::vector<float> output;
};

// A stream plays one recording from its start, so its right answers are known beforehand.
std::vector<Frame> record(const Model& model, const StreamGraph& graph, uint64_t seed) {
  const Tensor x = Random(seed).normal(graph.chunk(kFrames, 1));
  const std::vector<Tensor> y = unstack(Session(model).run(dict({{"x", x}})).outputs["y"]);
  std::vector<Frame> frames;
  frames.reserve(kFrames);
  for (const Tensor& one : unstack(x))
    frames.push_back({dict({{"x", one}}), y[frames.size()].to_vector<float>()});
  return frames;
}

class Soak {
 public:
  Soak() {
    for (int64_t i = 0; i < kRecordings; ++i) recordings_.push_back(record(model_, graph_, i));
    for (Caller& caller : callers_) begin(caller);
  }

  /// Makes `rate` requests a second, or as many as it can, and returns the rate that it reached.
  double run(Seconds time, std::optional<double> rate) {
    const Clock::time_point start = Clock::now();
    int64_t made = 0;
    for (Seconds now{0}; now < time; now = Clock::now() - start) {
      const bool is_ahead = rate && static_cast<double>(made) > *rate * now.count();
      if (is_ahead || callers_[next_].is_waiting) {
        std::this_thread::sleep_for(std::chrono::microseconds(500));
        continue;
      }
      act(callers_[next_]);
      next_ = (next_ + 1) % kStreams;
      ++made;
    }
    return static_cast<double>(made) / time.count();
  }

  /// Returns the number of faults.
  int64_t finish() {
    batcher_.shutdown();
    const int64_t lost = submitted_ - answered_;
    const int64_t stray = std::abs(table_.size() - kStreams) + table_.count_nan();
    std::cout << right_ << " answers right, " << wrong_ << " wrong, " << lost << " lost; " << stray
              << " streams astray\n"
              << next_id_ << " streams opened, " << moved_ << " moved; " << refused_
              << " bad or cancelled chunks refused\n";
    return wrong_ + lost + stray + (right_ == 0 ? 1 : 0);
  }

 private:
  // Only the callback touches one that is waiting.
  struct Caller {
    StreamId id = 0;
    const std::vector<Frame>* recording = nullptr;
    int64_t position = 0;
    int64_t length = 0;
    std::atomic<bool> is_waiting = false;

    const Frame& frame() const { return (*recording)[position]; }
  };

  void begin(Caller& caller) {
    caller.id = next_id_++;
    caller.recording = &recordings_[dice_.between(0, kRecordings - 1)];
    caller.position = 0;
    caller.length = dice_.between(1, kFrames);
    table_.open(caller.id);
  }

  void act(Caller& caller) {
    if (caller.position == caller.length) {
      table_.close(caller.id);
      begin(caller);
    }
    const Tensors& input = caller.frame().input;
    switch (dice_.between(0, 1999)) {
      case 0: return move_and_step(caller);
      case 1:
        return submit(caller, {caller.id, dict({{"x", input["x"] * kNaN}})},
                      ErrorCode::invalid_argument);
      case 2: return submit(caller, {~caller.id, input}, ErrorCode::not_found);
      case 3: return send_wrong_shape(caller);
      case 4:
        submit(caller, {caller.id, input}, ErrorCode::cancelled);
        batcher_.cancel(caller.id);
        return;
      default: return submit(caller, {caller.id, input}, std::nullopt);
    }
  }

  void check(Caller& caller, const Tensors& output) {
    const Tensor y = output["y"];
    ++(std::ranges::equal(y.data<float>(), caller.frame().output) ? right_ : wrong_);
    ++caller.position;
  }

  // A chunk that is cancelled may have run already. Any other with an `expected` error must fail.
  void submit(Caller& caller, const Chunk& chunk, std::optional<ErrorCode> expected) {
    caller.is_waiting = true;
    ++submitted_;
    batcher_.submit(chunk,
                    [=, this, &caller](const Tensors& output, const std::exception_ptr& error) {
                      try {
                        if (error) std::rethrow_exception(error);
                        if (expected.value_or(ErrorCode::cancelled) != ErrorCode::cancelled)
                          ++wrong_;
                        check(caller, output);
                      } catch (const Error& failure) {
                        ++(failure.code() == expected ? refused_ : wrong_);
                      }
                      ++answered_;
                      caller.is_waiting = false;
                    });
  }

  void send_wrong_shape(const Caller& caller) {
    try {
      batcher_.submit({caller.id, dict({{"x", zeros({1, 3})}})});
      ++wrong_;
    } catch (const Error&) {
      ++refused_;
    }
  }

  void move_and_step(Caller& caller) {
    const std::span ids(&caller.id, 1);
    const auto carry = [&](Streams& from, Streams& to) {
      to.import_state(from_safetensors(to_safetensors(from.export_and_close(ids))));
    };
    carry(table_, elsewhere_);
    check(caller, elsewhere_.step(ids, dict({{"x", expand_dims(caller.frame().input["x"], 1)}})));
    carry(elsewhere_, table_);
    ++moved_;
  }

  const StreamGraph& graph_ = stream_graph("recurrent");
  Model model_ = Model::load_bytes(graph_.model, stream_graph_options());
  std::vector<std::vector<Frame>> recordings_;
  std::vector<Caller> callers_ = std::vector<Caller>(kStreams);
  Dice dice_{1};
  int64_t next_ = 0;
  StreamId next_id_ = 0;
  int64_t submitted_ = 0;
  int64_t moved_ = 0;
  std::atomic<int64_t> answered_ = 0;
  std::atomic<int64_t> right_ = 0;
  std::atomic<int64_t> wrong_ = 0;
  std::atomic<int64_t> refused_ = 0;
  Streams table_{model_, {.capacity = kStreams, .reject_nan = true}};
  Streams elsewhere_{model_, {.capacity = 1}};
  Batcher batcher_{table_, {.max_queue = kStreams}};
};

int soak(Seconds time) {
  constexpr int kParts = 10;
  Soak soak;
  const double capacity = soak.run(std::min(time / 2, Seconds(10)), std::nullopt);
  std::cout << "capacity: " << std::lround(capacity) << " requests a second\n";
  std::vector<double> megabytes;
  for (int part = 0; part < kParts; ++part) {
    const double rate = soak.run(time / kParts, kLoad * capacity);
    std::cout << std::lround(100 * rate / capacity) << "% load, "
              << megabytes.emplace_back(resident_megabytes()) << " MB\n"
              << std::flush;
  }
  // A short run ends before the allocator has settled.
  const bool has_grown = time >= Seconds(60) && megabytes.back() > 1.05 * megabytes.front();
  if (has_grown) std::cout << "its memory has grown\n";
  return soak.finish() > 0 || has_grown ? 1 : 0;
}

}  // namespace
}  // namespace nestrnn::test

int main(int argc, char** argv) try {
  return nestrnn::test::soak(nestrnn::test::Seconds(argc > 1 ? std::stod(argv[1]) : 1200));
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
