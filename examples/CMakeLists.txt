nestrnn_add_program(nestrnn_example_custom_cell SOURCES custom_cell.cc)
nestrnn_add_program(nestrnn_example_mamba SOURCES mamba.cc LIBRARIES nlohmann_json::nlohmann_json)

add_executable(nestrnn_example_streams streams.c)
set_target_properties(nestrnn_example_streams PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF
                      COMPILE_WARNING_AS_ERROR ${NESTRNN_WARNINGS_AS_ERRORS} LINKER_LANGUAGE CXX)
target_compile_options(nestrnn_example_streams PRIVATE -Wall -Wextra -Wpedantic)
target_link_libraries(nestrnn_example_streams PRIVATE nestrnn::nestrnn)
