find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nestrnn_add_program(nestrnn_benchmarks SOURCES ${sources} LIBRARIES benchmark::benchmark_main)
