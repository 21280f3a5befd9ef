find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(nestrnn_commands OBJECT ${sources})
nestrnn_configure(nestrnn_commands)
target_link_libraries(nestrnn_commands PRIVATE nestrnn_headers CLI11::CLI11 fmt::fmt)

nestrnn_add_program(nestrnn_cli LIBRARIES nestrnn_commands)
set_target_properties(nestrnn_cli PROPERTIES OUTPUT_NAME nestrnn)
# The parser runs once, and takes twice as long to compile when fully optimised.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -Os)
