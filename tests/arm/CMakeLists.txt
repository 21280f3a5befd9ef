# The tests of the CPU kernels alone, to cross-compile: see `run`.
cmake_minimum_required(VERSION 3.25)
project(nestrnn_arm CXX)

set(NESTRNN_CUDA OFF CACHE STRING "")
set(NESTRNN_WARNINGS_AS_ERRORS ON CACHE BOOL "")
set(NESTRNN_KERNEL_FLAGS -O3) # as the kernels ship; the rest builds fast
add_subdirectory(../.. nestrnn)

find_package(GTest REQUIRED)
set(tests core/elementwise core/math onnx/operators rnn/fused rnn/precision serve/threads)
list(TRANSFORM tests REPLACE ".+" "../\\0_test.cc")
add_executable(kernel_tests ${tests} ../support/cells.cc ../support/common.cc
               ../support/files.cc ../support/graphs.cc)
target_include_directories(kernel_tests PRIVATE .. ../.. "${NESTRNN_PROTOZERO_DIR}")
target_compile_definitions(kernel_tests PRIVATE NESTRNN_TEST_DATA="${PROJECT_SOURCE_DIR}/../data")
target_precompile_headers(kernel_tests PRIVATE ../support/common.h)
find_package(hwy REQUIRED)
target_link_libraries(kernel_tests PRIVATE nestrnn::nestrnn GTest::gtest_main hwy::hwy)
