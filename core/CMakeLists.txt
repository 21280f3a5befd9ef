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
# At -O3 g++ copies the FFT's recursion into itself, for twice the code and no speed.
nestrnn_release_options(-O2 src/cpu/dft.cc)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # Or it copies the short loops of a tile, and spends more on entering them than on their sums.
  set_property(SOURCE src/cpu/tile_kernels.cc PROPERTY COMPILE_OPTIONS -fno-version-loops-for-strides
                                                       -fno-unswitch-loops -fno-tree-scev-cprop)
  # Or it keeps each integer sum twice, as two vector types, and runs out of registers.
  set_property(SOURCE src/cpu/gemm_int8.cc PROPERTY COMPILE_OPTIONS -fno-tree-pre)
  # An activation is one long chain, and the processor looks too little ahead to overlap several.
  set_property(SOURCE src/cpu/small_step.cc PROPERTY COMPILE_OPTIONS -fschedule-insns -fsched-pressure)
  set_property(SOURCE src/cpu/tile_kernels.cc src/cpu/gemm_int8.cc src/cpu/small_step.cc
               PROPERTY SKIP_PRECOMPILE_HEADERS ON)
endif()
