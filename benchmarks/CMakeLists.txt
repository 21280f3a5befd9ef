find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nestrnn_add_program(nestrnn_benchmarks SOURCES ${sources} LIBRARIES benchmark::benchmark_main)
target_compile_definitions(nestrnn_benchmarks
                           PRIVATE NESTRNN_BENCHMARK_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
target_include_directories(nestrnn_benchmarks SYSTEM PRIVATE "${NESTRNN_PROTOZERO_DIR}")
nestrnn_add_program(nestrnn_custom_cell SOURCES custom_cell/main.cc)
nestrnn_add_program(nestrnn_own_lstm SOURCES custom_cell/own_lstm.cc)
nestrnn_add_program(nestrnn_modern_cell SOURCES custom_cell/modern_cell.cc)

nestrnn_add_program(nestrnn_floors SOURCES floors/main.cc floors/machine.cc LIBRARIES hwy::hwy)
target_include_directories(nestrnn_floors PRIVATE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(nestrnn_floors PRIVATE "${NESTRNN_HIGHWAY_TARGETS}")

if(NESTRNN_HAS_CUDA)
  add_subdirectory(cuda)
endif()
