# The back end for NVIDIA's Triton. It links nothing of Triton's: the server that loads it has that.
find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(triton_nestrnn MODULE ${sources})
nestrnn_configure(triton_nestrnn)
target_include_directories(triton_nestrnn PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(triton_nestrnn PRIVATE nestrnn::nestrnn fmt::fmt CLI11::CLI11
                                             nlohmann_json::nlohmann_json)
# nodelete, since Triton's threads outlive a back end, and hold the library's per-thread caches.
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_options(triton_nestrnn PRIVATE "LINKER:--version-script=${exports}" LINKER:-z,nodelete)
set_target_properties(triton_nestrnn PROPERTIES LINK_DEPENDS "${exports}"
                      LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/backends/nestrnn")
# The parsers run once, and take twice as long to compile when optimised.
set_source_files_properties(config.cc PROPERTIES COMPILE_OPTIONS -O0)
