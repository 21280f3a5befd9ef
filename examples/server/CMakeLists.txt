find_package(CLI11 REQUIRED)

# All but the sockets, so that tests can send it requests directly.
add_library(nestrnn_service STATIC metrics.cc protocol.cc service.cc tensors.cc)
nestrnn_configure(nestrnn_service)
target_include_directories(nestrnn_service PUBLIC .)
target_link_libraries(nestrnn_service PUBLIC nestrnn::nestrnn fmt::fmt nlohmann_json::nlohmann_json)

# connections.cc overrides what later versions declare differently.
pkg_check_modules(httplib IMPORTED_TARGET cpp-httplib<0.12)
if(NOT httplib_FOUND)
  message(WARNING "The example server needs cpp-httplib 0.11, as in Debian 12, and is left out")
  return()
endif()
nestrnn_add_program(nestrnn-server SOURCES connections.cc http.cc main.cc
                    LIBRARIES nestrnn_service CLI11::CLI11 PkgConfig::httplib)
target_include_directories(nestrnn-server PRIVATE "${PROJECT_SOURCE_DIR}")
# These only hand over to libraries, and take twice as long to compile when optimised.
set_source_files_properties(connections.cc http.cc main.cc PROPERTIES COMPILE_OPTIONS -O0)
