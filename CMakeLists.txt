cmake_minimum_required(VERSION 3.25)
project(
  nestrnn
  VERSION 0.1.0
  DESCRIPTION "A small tensor runtime for recurrent networks over nested state"
  LANGUAGES CXX)

option(NESTRNN_BUILD_CLI "Build the nestrnn program" ${PROJECT_IS_TOP_LEVEL})
option(NESTRNN_BUILD_SERVER "Build nestrnn-server" ${PROJECT_IS_TOP_LEVEL})
option(NESTRNN_BUILD_TRITON "Build the back end for Triton" ${PROJECT_IS_TOP_LEVEL})
option(NESTRNN_BUILD_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(NESTRNN_BUILD_BENCHMARKS "Build the benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(NESTRNN_BUILD_PYTHON "Build the Python extension module" OFF)
option(NESTRNN_INSTALL "Add rules to install and package nestrnn" ${PROJECT_IS_TOP_LEVEL})
option(NESTRNN_WARNINGS_AS_ERRORS "Fail on compiler warnings" ${PROJECT_IS_TOP_LEVEL})
set(NESTRNN_CUDA AUTO CACHE STRING "Build the CUDA back end: AUTO, ON or OFF")
set(NESTRNN_CUDA_ARCHITECTURES "" CACHE STRING "GPUs to compile for, if not the usual; the last also gets PTX")
set(NESTRNN_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
  endif()
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_library(nestrnn)
add_library(nestrnn::nestrnn ALIAS nestrnn)
nestrnn_configure(nestrnn)
# The public headers alone, for code that is linked with the emulated back end too.
add_library(nestrnn_headers INTERFACE)
target_link_libraries(nestrnn PUBLIC nestrnn_headers)
# What is released stays compatible in source. The layouts in C++ headers may change with the minor
# version, and so the soname does.
set_target_properties(nestrnn PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
if(BUILD_SHARED_LIBS)
  set(exports "${PROJECT_SOURCE_DIR}/cmake/exports.map")
  target_link_options(nestrnn PRIVATE "LINKER:--version-script=${exports}")
  set_target_properties(nestrnn PROPERTIES LINK_DEPENDS "${exports}")
endif()

add_subdirectory(core)
add_subdirectory(nest)
add_subdirectory(graph)
add_subdirectory(rnn)
add_subdirectory(cuda)
add_subdirectory(io)
add_subdirectory(serve)

if(NESTRNN_BUILD_CLI)
  add_subdirectory(cli)
endif()
if(NESTRNN_BUILD_SERVER OR NESTRNN_BUILD_TESTS) # the fuzzer takes its requests
  add_subdirectory(server)
endif()
if(NESTRNN_BUILD_TRITON)
  add_subdirectory(triton)
endif()
if(NESTRNN_BUILD_PYTHON)
  add_subdirectory(python)
endif()
if(NESTRNN_BUILD_TESTS)
  enable_testing()
  enable_language(C)
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
if(NESTRNN_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks EXCLUDE_FROM_ALL)
endif()
if(NESTRNN_INSTALL)
  include(cmake/install.cmake)
endif()
