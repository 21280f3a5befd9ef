#include "conformance/harness.h"

int main(int argc, char** argv) {
  ::testing::InitGoogleTest(&argc, argv);
  nestrnn::test::register_conformance(nestrnn::Device::cpu());
  return RUN_ALL_TESTS();
}
