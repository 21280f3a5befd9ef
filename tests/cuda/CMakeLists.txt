set(backend "${PROJECT_SOURCE_DIR}/cuda/src")

# The suite, which is the same for a GPU and the emulator. Its one file that calls the CUDA runtime
# itself is compiled for each.
file(GLOB suite CONFIGURE_DEPENDS device/*.cc)
list(FILTER suite EXCLUDE REGEX "/session_test.cc$")
add_library(nestrnn_cuda_suite OBJECT ${suite})
nestrnn_configure(nestrnn_cuda_suite)
set_source_files_properties(device/math_functions_test.cc PROPERTIES INCLUDE_DIRECTORIES
                                                                     "${PROJECT_SOURCE_DIR}")
target_link_libraries(nestrnn_cuda_suite PUBLIC nestrnn_conformance_harness)
target_precompile_headers(nestrnn_cuda_suite PRIVATE ../support/common.h)

if(NESTRNN_HAS_CUDA)
  nestrnn_add_program(nestrnn_cuda_tests SOURCES device/session_test.cc
                      LIBRARIES nestrnn_cuda_suite CUDA::cudart_static)
  add_test(NAME cuda.suite COMMAND nestrnn_cuda_tests --gtest_brief=1)
  set_tests_properties(cuda.suite PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)

  nestrnn_add_program(nestrnn_cublas_tests SOURCES cublas_test.cc
                      LIBRARIES nestrnn_test_support GTest::gtest_main CUDA::cudart_static)
  target_include_directories(nestrnn_cublas_tests PRIVATE "${PROJECT_SOURCE_DIR}")
  gtest_discover_tests(nestrnn_cublas_tests DISCOVERY_MODE PRE_TEST)
endif()

# The library once more, with its CUDA folder compiled against the emulator.
find_package(Boost REQUIRED CONFIG COMPONENTS context)
add_library(nestrnn_emulation INTERFACE)
target_include_directories(nestrnn_emulation INTERFACE emulator/include "${PROJECT_SOURCE_DIR}")
target_link_libraries(nestrnn_emulation INTERFACE nestrnn_headers fmt::fmt Eigen3::Eigen)

# Emulated code compiles as C++, whatever its files are called.
function(nestrnn_emulate target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cu$")
  set_source_files_properties(${sources} PROPERTIES LANGUAGE CXX)
  nestrnn_configure(${target})
  target_compile_options(${target} PRIVATE -O1 -fno-strict-aliasing -Wno-unknown-pragmas
                                           $<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
  target_link_libraries(${target} PUBLIC nestrnn_emulation)
endfunction()

file(GLOB emulated CONFIGURE_DEPENDS emulator/*.cc "${backend}/*.cc" "${backend}/kernels/*.cu")
list(FILTER emulated EXCLUDE REGEX "/(absent|libraries).cc$")
add_library(nestrnn_emulated STATIC ${emulated})
nestrnn_emulate(nestrnn_emulated)
nestrnn_precompile(nestrnn_emulated)
target_link_libraries(nestrnn_emulated PRIVATE nestrnn_core nestrnn_nest nestrnn_graph nestrnn_rnn
                                               nestrnn_io nestrnn_serve Boost::context)

add_library(nestrnn_emulated_suite OBJECT device/session_test.cc emulator_test.cc traffic_test.cc)
nestrnn_configure(nestrnn_emulated_suite)
target_link_libraries(nestrnn_emulated_suite PUBLIC nestrnn_conformance_harness nestrnn_emulation)

function(nestrnn_add_emulated_suite name)
  add_executable(${name} ${ARGN})
  nestrnn_emulate(${name})
  set_target_properties(${name} PROPERTIES NESTRNN_EMULATED ON)
  target_link_libraries(${name} PRIVATE nestrnn_cuda_suite nestrnn_emulated_suite nestrnn_emulated)
endfunction()

nestrnn_add_emulated_suite(nestrnn_cuda_emulated_tests)
add_test(NAME cuda-emulated.forward COMMAND nestrnn_cuda_emulated_tests --gtest_brief=1)
add_test(NAME cuda-emulated.reversed COMMAND nestrnn_cuda_emulated_tests --gtest_brief=1)
set_tests_properties(cuda-emulated.forward cuda-emulated.reversed PROPERTIES LABELS cuda-emulated)
set_tests_properties(cuda-emulated.reversed PROPERTIES ENVIRONMENT NESTRNN_EMULATOR_REVERSED=1)

if(NESTRNN_BUILD_CLI)
  add_executable(nestrnn-emulated)
  nestrnn_configure(nestrnn-emulated)
  target_link_libraries(nestrnn-emulated PRIVATE nestrnn_commands nestrnn_emulated)
endif()

# Plants a fault in a copy of one file, whose object then takes the place of the library's own. The
# test passes if the suite catches it.
function(nestrnn_expect_caught name file right wrong filter)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${backend}/${file}")
  file(READ "${backend}/${file}" source)
  string(REPLACE "${right}" "${wrong}" mutant "${source}")
  if(mutant STREQUAL source)
    message(FATAL_ERROR "${file} no longer has `${right}`, where the fault ${name} goes")
  endif()
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "@mutant@" @ONLY)
  nestrnn_add_emulated_suite(nestrnn_cuda_${name} "${CMAKE_CURRENT_BINARY_DIR}/${name}.cc")
  add_test(NAME cuda-emulated.catches_${name}
           COMMAND nestrnn_cuda_${name} --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(
    cuda-emulated.catches_${name} PROPERTIES LABELS cuda-emulated PASS_REGULAR_EXPRESSION
                                             "\\[  FAILED  \\]|ERROR: AddressSanitizer")
endfunction()

nestrnn_expect_caught(removed_barrier kernels/persistent.cu "__syncthreads();  // h is whole" ""
                      "*AgreeWithWeightsInRegisters/lstm")
nestrnn_expect_caught(removed_grid_barrier kernels/cooperative.cu "cooperative_groups::this_grid().sync();"
                      "__syncthreads();" "*AgreeWithWeightsInAllBlocks/lstm")
nestrnn_expect_caught(index_off_by_one kernels/rows.cu "length - 1 - outer" "length - outer"
                      "CudaRows.MoveLeaves*")
nestrnn_expect_caught(
  swapped_operands blas.cc "first = gemm.b;\n  const Matrices& second = gemm.a;"
  "first = gemm.a;\n  const Matrices& second = gemm.b;" "*/matmul")
