find_package(CLI11 REQUIRED)

# All but the sockets, so that tests can send it requests directly.
add_library(nestrnn_service STATIC metrics.cc protocol.cc service.cc shards.cc tensors.cc)
nestrnn_configure(nestrnn_service)
target_include_directories(nestrnn_service PUBLIC . PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(nestrnn_service PUBLIC nestrnn::nestrnn fmt::fmt nlohmann_json::nlohmann_json)

if(NOT NESTRNN_BUILD_SERVER)
  return()
endif()

# Debian 12 describes cpp-httplib to pkg-config, and the library's own build to CMake.
find_package(httplib CONFIG QUIET)
if(NOT TARGET httplib::httplib)
  pkg_check_modules(cpp_httplib IMPORTED_TARGET cpp-httplib)
  if(NOT cpp_httplib_FOUND)
    message(WARNING "nestrnn-server needs cpp-httplib, and is left out")
    return()
  endif()
  add_library(httplib::httplib ALIAS PkgConfig::cpp_httplib)
endif()
nestrnn_add_program(nestrnn-server SOURCES connections.cc http.cc main.cc
                    LIBRARIES nestrnn_service CLI11::CLI11 httplib::httplib)
target_include_directories(nestrnn-server PRIVATE "${PROJECT_SOURCE_DIR}")
# The parser runs once, and takes twice as long to compile when optimised.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
