file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(
  core
  SOURCES ${sources}
  LIBRARIES spdlog::spdlog hwy::hwy Threads::Threads
  HEADER_LIBRARIES Eigen3::Eigen)

target_compile_definitions(nestrnn_core PRIVATE "${NESTRNN_HIGHWAY_TARGETS}")
# For builds that are otherwise not optimised, in which the kernels would crawl.
target_compile_options(nestrnn_core PRIVATE ${NESTRNN_KERNEL_FLAGS})
set_source_files_properties(src/version.cc PROPERTIES COMPILE_DEFINITIONS
                                                      NESTRNN_VERSION="${PROJECT_VERSION}")
# Or g++ copies the short loops of a tile, and spends more on entering them than on their sums.
set_source_files_properties(
  src/cpu/tile_kernels.cc
  PROPERTIES COMPILE_OPTIONS
             "$<$<CXX_COMPILER_ID:GNU>:-fno-version-loops-for-strides;-fno-unswitch-loops;-fno-tree-scev-cprop>")
# At -O3 g++ copies the FFT's recursion into itself, for twice the code and no speed.
set_source_files_properties(src/cpu/dft.cc PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
# Or g++ keeps each integer sum twice, as two vector types, and runs out of registers.
set_source_files_properties(src/cpu/gemm_int8.cc PROPERTIES COMPILE_OPTIONS
                                                            $<$<CXX_COMPILER_ID:GNU>:-fno-tree-pre>)
