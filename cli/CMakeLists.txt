find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nestrnn_add_program(nestrnn_cli SOURCES ${sources} LIBRARIES CLI11::CLI11 fmt::fmt)
set_target_properties(nestrnn_cli PROPERTIES OUTPUT_NAME nestrnn)
# The parser runs once, and takes twice as long to compile when fully optimised.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -Os)
