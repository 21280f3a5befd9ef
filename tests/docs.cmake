# Compiles and runs the C++ of a Markdown page, as a test. Unless they have a main of their own, its
# blocks run one after another in one function, so that a later one may use an earlier one's names.
function(nestrnn_test_page page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
  file(READ "${page}" rest)
  set(code "")
  while(rest MATCHES "```cpp\n([^`]*)```(.*)")
    string(APPEND code "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
  endwhile()
  if(code STREQUAL "")
    return()
  elseif(NOT code MATCHES "int main")
    set(code "#include <iostream>\n#include <nestrnn/nestrnn.h>\nusing namespace nestrnn;\nint main() {\n${code}}\n")
  endif()

  cmake_path(GET page STEM name)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/docs")
  file(CONFIGURE OUTPUT "${folder}/${name}.cc" CONTENT "@code@" @ONLY)
  nestrnn_add_program(nestrnn_docs_${name} SOURCES "${folder}/${name}.cc")
  set_target_properties(nestrnn_docs_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${folder}")
  target_compile_options(nestrnn_docs_${name} PRIVATE -Wno-unused -Wno-shadow)
  add_test(NAME docs.${name} COMMAND nestrnn_docs_${name} WORKING_DIRECTORY "${folder}")
  # What the page says that its code prints.
  if(rest MATCHES "^\n*```text\n([^`]*)```")
    string(REGEX REPLACE "([][().*+?|^$])" "\\\\\\1" printed "${CMAKE_MATCH_1}")
    set_tests_properties(docs.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${printed}")
  endif()
endfunction()

# The models that the pages load.
configure_file(data/onnx/script-gru-chunk/model.onnx docs/model.onnx COPYONLY)
configure_file(data/lstm-one-step/model.safetensors docs/model.safetensors COPYONLY)

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page IN LISTS pages)
  nestrnn_test_page("${page}")
endforeach()
