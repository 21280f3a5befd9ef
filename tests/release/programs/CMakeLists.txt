# The released examples and program, whose sources are in RELEASE, against an installed nestrnn.
# There is no precompiled header, which would hide an include that a public header has lost.
cmake_minimum_required(VERSION 3.25)
project(released_programs LANGUAGES C CXX)

find_package(nestrnn REQUIRED)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib<0.12)
link_libraries(nestrnn::nestrnn)

add_executable(custom_cell "${RELEASE}/examples/custom_cell.cc")

add_executable(streams "${RELEASE}/examples/streams.c")
set_target_properties(streams PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF LINKER_LANGUAGE CXX)

file(GLOB sources "${RELEASE}/examples/server/*.cc")
add_executable(server ${sources})
target_include_directories(server PRIVATE "${RELEASE}")
target_link_libraries(server CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json PkgConfig::httplib)

file(GLOB_RECURSE sources "${RELEASE}/cli/*.cc")
add_executable(cli ${sources})
target_compile_definitions(cli PRIVATE
                           NESTRNN_DEMO_WEIGHTS="${RELEASE}/cli/demo/pronouncer.safetensors")
target_link_libraries(cli CLI11::CLI11 fmt::fmt PkgConfig::utf8proc)
