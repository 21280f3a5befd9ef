file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/main.cc$")
add_library(nestrnn_conformance_harness STATIC ${sources})
nestrnn_configure(nestrnn_conformance_harness)
target_link_libraries(nestrnn_conformance_harness PUBLIC nestrnn_test_support
                                                         nlohmann_json::nlohmann_json)
target_compile_definitions(nestrnn_conformance_harness
                           PRIVATE NESTRNN_CONFORMANCE_CASES="${CMAKE_CURRENT_SOURCE_DIR}/cases")
target_precompile_headers(nestrnn_conformance_harness PRIVATE harness.h)

nestrnn_add_program(nestrnn_conformance SOURCES main.cc LIBRARIES nestrnn_conformance_harness)

# A test for each family, since NESTRNN_CONFORMANCE_DIR may bring other cases at run time.
file(GLOB families CONFIGURE_DEPENDS cases/*.json)
foreach(file IN LISTS families)
  cmake_path(GET file STEM family)
  add_test(NAME conformance.${family} COMMAND nestrnn_conformance --gtest_brief=1
                                              --gtest_filter=${family}.*)
  set_tests_properties(conformance.${family} PROPERTIES LABELS conformance FAIL_REGULAR_EXPRESSION
                                                        " 0 tests from")
endforeach()
