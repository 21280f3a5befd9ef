#include <csignal>

#include <sys/resource.h>
#include <unistd.h>

#include "support/files.h"

namespace nestrnn::test {
namespace {

using FileFaults = FileTest;

// The signal for a file that grows too large ends the process in the middle of a write. Ignored, it
// makes the write fail as on a full disk.
TEST_F(FileFaults, LeaveTheEarlierFileWhole) {
  for (const std::string name : {"a.npz", "a.safetensors"}) {
    put_arrays(name, {{"x", zeros({4})}});
    const std::string before = bytes_of(name);
    const auto write_too_much = [&](void (*handler)(int)) {
      const rlimit limit{10'000, 10'000};
      setrlimit(RLIMIT_FSIZE, &limit);
      std::signal(SIGXFSZ, handler);
      _exit(throws([&] { put_arrays(name, {{"x", zeros({10'000})}}); }, "too large", ErrorCode::io)
                ? 0
                : 1);
    };
    EXPECT_EXIT(write_too_much([](int) { raise(SIGKILL); }), ::testing::KilledBySignal(SIGKILL),
                "");
    EXPECT_EXIT(write_too_much(SIG_IGN), ::testing::ExitedWithCode(0), "");
    EXPECT_EQ(bytes_of(name), before);
  }
}

TEST_F(FileFaults, PastALimitAreRefusedByItsName) {
  const auto file = put_arrays("a.safetensors", {{"x", zeros({4})}, {"y", zeros({4})}});
  constexpr auto kCode = ErrorCode::limit_exceeded;
  EXPECT_TRUE(throws([&] { read_arrays(file, {.limits = {.max_header_bytes = 50}}); },
                     "max_header_bytes", kCode));
  EXPECT_TRUE(
      throws([&] { read_arrays(file, {.limits = {.max_tensors = 1}}); }, "max_tensors", kCode));
  EXPECT_TRUE(throws([&] { read_arrays(data_file("zip64.npz"), {.limits = {.max_tensors = 0}}); },
                     "max_tensors", kCode));
  const std::string deep = std::string("\xff\0\0\0\0\0\0\0", 8) + "{\"x\":" + std::string(250, '[');
  EXPECT_TRUE(throws([&] { from_safetensors(deep); }, "nested too deep", kCode));
}

TEST_F(FileFaults, AfterLoadingDontReachTheModel) {
  const Model model = Model::load(put_arrays("m.safetensors", state_dict(4, 2, 3)));
  const RnnResult before = dynamic_rnn(model.cell(), counting({2, 1, 2}));
  std::filesystem::resize_file(path("m.safetensors"), 0);
  EXPECT_TRUE(same(dynamic_rnn(model.cell(), counting({2, 1, 2})), before));
}

}  // namespace
}  // namespace nestrnn::test
