# The extension module. `pip install .` builds it: see pyproject.toml.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nanobind_add_module(nestrnn_python NB_SUPPRESS_WARNINGS NOMINSIZE ${sources})
nestrnn_configure(nestrnn_python)
target_include_directories(nestrnn_python PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(nestrnn_python PRIVATE nestrnn::nestrnn fmt::fmt Python::NumPy)
set_target_properties(nestrnn_python PROPERTIES OUTPUT_NAME _core)

if(SKBUILD)
  # The module and the program share one library. A wheel can hold no links, so it has one name.
  set_property(TARGET nestrnn PROPERTY VERSION)
  set_property(TARGET nestrnn PROPERTY SOVERSION)
  set_target_properties(nestrnn PROPERTIES OUTPUT_NAME nestrnn_wheel)
  set_target_properties(nestrnn_python nestrnn_cli PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS nestrnn nestrnn_python nestrnn_cli LIBRARY DESTINATION nestrnn
          RUNTIME DESTINATION nestrnn)
endif()
