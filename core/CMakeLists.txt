file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(
  core
  SOURCES ${sources}
  LIBRARIES spdlog::spdlog hwy::hwy Threads::Threads
  HEADER_LIBRARIES Eigen3::Eigen)

# Arrays of SVE vectors don't compile. The others would add code, and no speed over their neighbours.
set(skipped_targets
    "(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV|HWY_SSSE3|(HWY_AVX3-1))")
target_compile_definitions(nestrnn_core PRIVATE "HWY_DISABLED_TARGETS=${skipped_targets}")
set_source_files_properties(src/version.cc PROPERTIES COMPILE_DEFINITIONS
                                                      NESTRNN_VERSION="${PROJECT_VERSION}")
