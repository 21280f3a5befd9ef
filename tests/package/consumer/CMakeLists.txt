# A user's project, which tests/package/check builds outside the checkout.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(NESTRNN_URL)
  include(FetchContent)
  FetchContent_Declare(nestrnn GIT_REPOSITORY "${NESTRNN_URL}" GIT_TAG "${NESTRNN_TAG}")
  FetchContent_MakeAvailable(nestrnn)
  if(TARGET nestrnn_tests OR TARGET nestrnn_cli OR CMAKE_BUILD_TYPE OR CMAKE_CXX_FLAGS)
    message(FATAL_ERROR "nestrnn has added its programs, or changed our settings")
  endif()
else()
  find_package(nestrnn 0.1 REQUIRED)
endif()

add_executable(consumer main.cc)
target_link_libraries(consumer PRIVATE nestrnn::nestrnn)
