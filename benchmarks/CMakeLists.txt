find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nestrnn_add_program(nestrnn_benchmarks SOURCES ${sources} LIBRARIES benchmark::benchmark_main)
nestrnn_add_program(nestrnn_custom_cell SOURCES custom_cell/main.cc)

if(NESTRNN_HAS_CUDA)
  add_subdirectory(cuda)
endif()
