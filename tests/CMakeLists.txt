find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

# Tests spend their time in the library, so they compile without optimisation, and from one
# precompiled header.
add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-O0>)

file(GLOB support CONFIGURE_DEPENDS support/*.cc)
add_library(nestrnn_test_support STATIC ${support})
nestrnn_configure(nestrnn_test_support)
target_include_directories(nestrnn_test_support SYSTEM PUBLIC "${NESTRNN_PROTOZERO_DIR}"
                                                              "${NESTRNN_DLPACK_DIR}")
target_include_directories(nestrnn_test_support PUBLIC .)
target_precompile_headers(nestrnn_test_support PRIVATE support/common.h)
target_link_libraries(nestrnn_test_support PUBLIC nestrnn_headers GTest::gtest hwy::hwy
                      PRIVATE nlohmann_json::nlohmann_json)
# Each program that links it chooses the real library or the emulated one.
target_link_libraries(
  nestrnn_test_support
  INTERFACE "$<IF:$<BOOL:$<TARGET_PROPERTY:NESTRNN_EMULATED>>,nestrnn_emulated,nestrnn>")
target_compile_definitions(nestrnn_test_support
                           PRIVATE NESTRNN_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

file(GLOB tests CONFIGURE_DEPENDS core/*_test.cc nest/*_test.cc rnn/*_test.cc io/*_test.cc
     onnx/*_test.cc release/*_test.cc)
nestrnn_add_program(nestrnn_tests SOURCES ${tests}
                    LIBRARIES nestrnn_test_support GTest::gtest_main Eigen3::Eigen rapidcheck
                              nlohmann_json::nlohmann_json)
# The kernels are tested through their internal headers.
target_include_directories(nestrnn_tests PRIVATE "${PROJECT_SOURCE_DIR}")
target_precompile_headers(nestrnn_tests PRIVATE support/common.h)
if(NESTRNN_BUILD_CLI)
  file(GLOB tests CONFIGURE_DEPENDS cli/*_test.cc)
  target_sources(nestrnn_tests PRIVATE ${tests})
  target_compile_definitions(nestrnn_tests PRIVATE NESTRNN_PROGRAM="$<TARGET_FILE:nestrnn_cli>"
                             NESTRNN_EMULATED_PROGRAM="$<TARGET_FILE:nestrnn-emulated>")
  target_link_libraries(nestrnn_tests PRIVATE PkgConfig::sndfile)
  add_dependencies(nestrnn_tests nestrnn_cli nestrnn-emulated)
endif()
# A sanitizer would otherwise end the test that asks for too much memory.
gtest_discover_tests(nestrnn_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES
                     PROPERTIES ENVIRONMENT ASAN_OPTIONS=allocator_may_return_null=1)

# A program of its own, which is all that the build with ThreadSanitizer needs.
file(GLOB tests CONFIGURE_DEPENDS serve/*_test.cc)
nestrnn_add_program(nestrnn_serve_tests SOURCES ${tests}
                    LIBRARIES nestrnn_test_support GTest::gtest_main)
target_precompile_headers(nestrnn_serve_tests PRIVATE support/common.h)
gtest_discover_tests(nestrnn_serve_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)

add_test(NAME examples.streams
         COMMAND nestrnn_example_streams "${CMAKE_CURRENT_SOURCE_DIR}/data/lstm-one-step/model.safetensors")
add_test(NAME examples.custom_cell COMMAND nestrnn_example_custom_cell)
set_tests_properties(examples.custom_cell PROPERTIES PASS_REGULAR_EXPRESSION "mean: float32.2. .22, 4."
                     FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error")

foreach(kind mamba mamba2)
  set(folder "${CMAKE_CURRENT_SOURCE_DIR}/data/mamba/${kind}")
  file(READ "${folder}/expected.txt" expected)
  add_test(NAME examples.${kind} COMMAND nestrnn_example_mamba "${folder}" "${folder}/prompts.txt" 10)
  set_tests_properties(examples.${kind} PROPERTIES PASS_REGULAR_EXPRESSION "^${expected}$")
endforeach()
# The same checkpoint, with its time_step_limit as older versions of transformers write it.
foreach(limit Infinity 0.5)
  set(copy "${CMAKE_CURRENT_BINARY_DIR}/mamba2-limit-${limit}")
  file(COPY "${folder}/" DESTINATION "${copy}" PATTERN config.json EXCLUDE)
  file(READ "${folder}/config.json" config)
  string(REGEX REPLACE "{[^{}]*Infinity[^{}]*}" "${limit}" config "${config}")
  file(WRITE "${copy}/config.json" "${config}")
  add_test(NAME examples.mamba2-limit-${limit} COMMAND nestrnn_example_mamba "${copy}" "${copy}/prompts.txt" 10)
endforeach()
set_tests_properties(examples.mamba2-limit-Infinity PROPERTIES PASS_REGULAR_EXPRESSION "^${expected}$")
set_tests_properties(examples.mamba2-limit-0.5 PROPERTIES PASS_REGULAR_EXPRESSION "expected a time_step_limit")

# It stands in front of glibc's malloc, as a sanitizer does.
if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND NOT NESTRNN_SANITIZE)
  nestrnn_add_program(nestrnn_allocation_tests SOURCES serve/allocation_main.cc
                      LIBRARIES nestrnn_test_support GTest::gtest_main)
  gtest_discover_tests(nestrnn_allocation_tests DISCOVERY_MODE PRE_TEST)
endif()

if(NOT NESTRNN_SANITIZE STREQUAL "thread")
  nestrnn_add_program(nestrnn_failing_tests SOURCES serve/failing_main.cc
                      LIBRARIES nestrnn_test_support GTest::gtest_main)
  gtest_discover_tests(nestrnn_failing_tests DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES)
endif()

nestrnn_add_program(nestrnn_soak SOURCES soak/main.cc LIBRARIES nestrnn_test_support)
add_test(NAME soak COMMAND nestrnn_soak 2)

add_test(NAME layers COMMAND "${CMAKE_COMMAND}" -P "${CMAKE_CURRENT_SOURCE_DIR}/layers.cmake")

add_subdirectory(fuzz)
add_subdirectory(conformance)
add_subdirectory(cuda)
include(docs.cmake)
