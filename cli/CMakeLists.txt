find_package(CLI11 REQUIRED)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(sndfile REQUIRED IMPORTED_TARGET GLOBAL sndfile)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(nestrnn_commands OBJECT ${sources})
nestrnn_configure(nestrnn_commands)
nestrnn_precompile(nestrnn_commands)
target_link_libraries(nestrnn_commands PRIVATE nestrnn_headers CLI11::CLI11 fmt::fmt
                                               PkgConfig::sndfile PkgConfig::utf8proc)
set(weights "${CMAKE_CURRENT_SOURCE_DIR}/demo/pronouncer.safetensors")
set_source_files_properties(demo/trained_weights.cc PROPERTIES OBJECT_DEPENDS "${weights}"
                            COMPILE_DEFINITIONS NESTRNN_DEMO_WEIGHTS="${weights}")

nestrnn_add_program(nestrnn_cli LIBRARIES nestrnn_commands)
set_target_properties(nestrnn_cli PROPERTIES OUTPUT_NAME nestrnn)
# The parser runs once, and takes twice as long to compile when fully optimised.
nestrnn_release_options(-Os main.cc)
