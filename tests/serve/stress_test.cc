// Eight threads share a table and a batcher. Each follows its own streams with a plain run, while
// any of them may expire anyone's.
#include <deque>
#include <random>
#include <thread>

#include "serve/streaming.h"

namespace nestrnn::test {
namespace {

struct Tally {
  std::atomic<int64_t> compared = 0;
  std::atomic<int64_t> cancelled = 0;
  std::atomic<int64_t> expired = 0;
  std::atomic<int64_t> moved = 0;
};

class Client {
 public:
  Client(uint64_t number, Streams streams, Batcher& batcher, Tally& tally)
      : next_id_(number << 32),
        choices_(number),
        values_(number),
        streams_(std::move(streams)),
        batcher_(batcher),
        tally_(tally) {}

  void act() {
    Live& live = live_[choices_() % live_.size()];
    try {
      if (!live.open) return open(live);
      const uint64_t choice = choices_() % 200;
      if (choice < 110) return submit(live);
      if (choice < 130) {
        batcher_.cancel(live.id);
        return;
      }
      settle(live);
      if (choice < 165) return step(live);
      if (choice < 190) return move(live);
      if (choice < 199) return close(live);
      streams_.expire(std::chrono::milliseconds(choices_() % 3));
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::not_found) << error.what();
      EXPECT_FALSE(streams_.contains(live.id));
      ++tally_.expired;
      live = {};
    }
  }

 private:
  struct Live {
    bool open = false;
    StreamId id = 0;
    Tensors state{};
    std::deque<std::pair<Tensor, std::future<Tensors>>> waiting{};
  };

  Tensor chunk() { return values_.normal({static_cast<int64_t>(1 + (choices_() % 3)), 3}); }

  void compare(Live& live, const Tensor& x, const Tensor& got) {
    const RnnResult alone =
        dynamic_rnn(streams_.model().cell(), expand_dims(x, 1), {.initial_state = live.state});
    EXPECT_TRUE(same(expand_dims(got, 1), alone.outputs));
    live.state = alone.state;
    ++tally_.compared;
  }

  void open(Live& live) {
    live = {true, next_id_++};
    streams_.open(live.id);
  }

  void submit(Live& live) {
    const Tensor x = chunk();
    live.waiting.emplace_back(x, batcher_.submit({live.id, x}));
  }

  void settle(Live& live) {
    for (; !live.waiting.empty(); live.waiting.pop_front()) {
      auto& [x, answer] = live.waiting.front();
      try {
        compare(live, x, answer.get());
      } catch (const Error& error) {
        if (error.code() != ErrorCode::cancelled) throw;
        ++tally_.cancelled;
      }
    }
  }

  void step(Live& live) {
    const Tensor x = chunk();
    compare(live, x, step_one(streams_, live.id, x));
  }

  void move(const Live& live) {
    const std::string bytes = to_safetensors(streams_.export_state({&live.id, 1}));
    streams_.close(live.id);
    streams_.import_state(from_safetensors(bytes));
    ++tally_.moved;
  }

  void close(Live& live) {
    streams_.close(live.id);
    live = {};
  }

  StreamId next_id_;
  std::mt19937_64 choices_;
  Random values_;
  Streams streams_;
  Batcher& batcher_;
  Tally& tally_;
  std::array<Live, 4> live_;
};

TEST(Stress, EveryAnswerEqualsItsStreamRunAlone) {
  const Streams streams(small_model(), {.capacity = 32});
  Batcher batcher(streams, {.max_batch = 8, .max_wait = std::chrono::microseconds(100)});
  Tally tally;
  {
    std::array<std::jthread, 8> threads;
    for (uint64_t number = 0; number < 8; ++number) {
      threads[number] = std::jthread([&, number] {
        Client client(number, streams, batcher, tally);
        for (int i = 0; i < 2000; ++i) client.act();
      });
    }
  }
  EXPECT_GT(tally.compared, 100);
  EXPECT_GT(tally.cancelled, 0);
  EXPECT_GT(tally.expired, 0);
  EXPECT_GT(tally.moved, 0);
}

}  // namespace
}  // namespace nestrnn::test
