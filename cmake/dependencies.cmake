# What the library itself needs. The program, tests and benchmarks find their own.
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(spdlog REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

# Arrays of SVE vectors don't compile. The others would add code, and no speed over their neighbours.
set(NESTRNN_HIGHWAY_TARGETS
    "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV|HWY_SSSE3|(HWY_AVX3-1))")

# Through pkg-config, since Debian's CMake file for it names programs from other packages.
find_package(PkgConfig REQUIRED)
pkg_check_modules(nestrnn_zip REQUIRED IMPORTED_TARGET libzip)

# Of these only the headers are used.
find_path(NESTRNN_XXHASH_DIR xxhash.h REQUIRED)
find_path(NESTRNN_DLPACK_DIR dlpack/dlpack.h REQUIRED)
find_path(NESTRNN_PROTOZERO_DIR protozero/pbf_reader.hpp REQUIRED)

set(NESTRNN_HAS_CUDA OFF)
if(NESTRNN_CUDA STREQUAL "AUTO")
  find_package(CUDAToolkit 12.0 QUIET)
elseif(NESTRNN_CUDA)
  find_package(CUDAToolkit 12.0 REQUIRED)
endif()
if(NESTRNN_CUDA AND CUDAToolkit_FOUND AND CUDAToolkit_NVCC_EXECUTABLE)
  set(NESTRNN_HAS_CUDA ON)
elseif(NESTRNN_CUDA AND NOT NESTRNN_CUDA STREQUAL "AUTO")
  message(FATAL_ERROR "NESTRNN_CUDA is ON, but the CUDA Toolkit here has no nvcc")
endif()
message(STATUS "nestrnn: CUDA back end: ${NESTRNN_HAS_CUDA}")
