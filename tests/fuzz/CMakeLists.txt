nestrnn_add_program(nestrnn_fuzz SOURCES targets.cc LIBRARIES nestrnn_service)
target_include_directories(nestrnn_fuzz PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(nestrnn_fuzz PRIVATE NESTRNN_TEST_DATA="${PROJECT_SOURCE_DIR}/tests/data")
if(NOT NESTRNN_SANITIZE MATCHES "address" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set_target_properties(nestrnn_fuzz PROPERTIES EXCLUDE_FROM_ALL ON) # but it is still linted
  return()
endif()
target_link_options(nestrnn_fuzz PRIVATE -fsanitize=fuzzer)

# Only the code that reads input guides the fuzzer. In the kernels it would just cost time.
foreach(target nestrnn_graph nestrnn_io nestrnn_nest nestrnn_serve nestrnn_service)
  target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
endforeach()

# Each folder holds a target's seeds, and the inputs that once showed a fault.
file(GLOB corpora CONFIGURE_DEPENDS corpus/*)
foreach(corpus IN LISTS corpora)
  cmake_path(GET corpus FILENAME name)
  if(name STREQUAL "onnx")
    list(APPEND corpus "${PROJECT_SOURCE_DIR}/tests/data/operators" "${PROJECT_SOURCE_DIR}/tests/data/onnx")
  endif()
  add_test(NAME fuzz.${name} COMMAND nestrnn_fuzz -runs=0 -timeout=30 -max_len=16384 ${corpus})
  set_tests_properties(fuzz.${name} PROPERTIES ENVIRONMENT
                       "NESTRNN_FUZZ_TARGET=${name};ASAN_OPTIONS=allocator_may_return_null=1")
endforeach()
