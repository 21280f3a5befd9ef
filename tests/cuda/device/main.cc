// The suite that compares CUDA with the CPU. It is linked once with the real back end, and once
// with the emulator.
#include <iostream>

#include "conformance/harness.h"
#include "cuda/device/compare.h"

int main(int argc, char** argv) {
  using namespace nestrnn;
  constexpr int kSkipped = 77;
  ::testing::InitGoogleTest(&argc, argv);
  try {
    synchronize(test::gpu());
  } catch (const Error& error) {
    std::cout << error.what() << '\n';
    return std::string_view(error.what()).find("found no GPU") != std::string_view::npos ? kSkipped
                                                                                         : 1;
  }
  test::register_conformance(test::gpu());
  return RUN_ALL_TESTS();
}
