if(NOT NESTRNN_HAS_CUDA)
  nestrnn_add_folder(cuda SOURCES src/absent.cc USES core)
  return()
endif()

# The runtime is linked statically, and cuBLAS is loaded on first use, so that the same binary
# starts on a machine with no CUDA.
file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
list(FILTER sources EXCLUDE REGEX "/absent.cc$")
nestrnn_add_folder(cuda SOURCES ${sources} USES core LIBRARIES CUDA::cudart_static ${CMAKE_DL_LIBS})

set(flags -std=c++20 -O3 -lineinfo --expt-relaxed-constexpr -Xcompiler=-fPIC -Xfatbin=-compress-all
    -Xptxas=--warn-on-spills "-I${PROJECT_SOURCE_DIR}" "-I${PROJECT_SOURCE_DIR}/core/include")
if(NESTRNN_WARNINGS_AS_ERRORS)
  list(APPEND flags --Werror=all-warnings -Xptxas=--warning-as-error)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  list(APPEND flags -ccbin "${CMAKE_CXX_COMPILER}")
endif()
# Code for one architecture runs on the later ones of its generation: 80 serves A100, A10 and L4.
set(architectures ${NESTRNN_CUDA_ARCHITECTURES})
if(NOT architectures)
  set(architectures 75 80 90)
  if(CUDAToolkit_VERSION VERSION_GREATER_EQUAL 12.8)
    list(APPEND architectures 100 120)
  endif()
endif()
foreach(architecture IN LISTS architectures)
  list(APPEND flags -gencode=arch=compute_${architecture},code=sm_${architecture})
endforeach()
list(GET architectures -1 newest)
list(APPEND flags -gencode=arch=compute_${newest},code=compute_${newest})

# nvcc is called directly. As a CMake language, CUDA would have to be enabled in each host project
# too, and CMake 3.25.1 knows no C++20 for it.
file(GLOB kernels CONFIGURE_DEPENDS src/kernels/*.cu)
foreach(kernel IN LISTS kernels)
  cmake_path(GET kernel FILENAME name)
  set(object "${CMAKE_CURRENT_BINARY_DIR}/${name}.o")
  add_custom_command(
    OUTPUT "${object}"
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} "${CUDAToolkit_NVCC_EXECUTABLE}" ${flags} -MD -MF
            "${object}.d" -c "${kernel}" -o "${object}"
    DEPENDS "${kernel}"
    DEPFILE "${object}.d"
    COMMENT "Building CUDA object ${name}.o"
    VERBATIM)
  list(APPEND objects "${object}")
endforeach()
add_custom_target(nestrnn_kernels DEPENDS ${objects})
add_dependencies(nestrnn nestrnn_kernels)
target_sources(nestrnn PRIVATE ${objects})
