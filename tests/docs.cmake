set(cpp_preamble "#include <iostream>\n#include <nestrnn/nestrnn.h>\nusing namespace nestrnn;\n")
set(c_preamble "#include <stdio.h>\n#include <stdlib.h>\n#include <nestrnn.h>\n")

# Compiles and runs the C++ or C of a Markdown page, as a test. Unless they have a main of their own,
# its blocks run one after another in one function, so that a later one may use an earlier one's
# names. A block that starts with `static` goes before that function.
function(nestrnn_test_page page language)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${page}")
  file(READ "${page}" rest)
  set(code "")
  set(preamble "${${language}_preamble}")
  while(rest MATCHES "```${language}\n([^`]*)```(.*)")
    set(block "${CMAKE_MATCH_1}")
    set(rest "${CMAKE_MATCH_2}")
    if(block MATCHES "^static ")
      string(APPEND preamble "${block}")
    else()
      string(APPEND code "${block}")
    endif()
  endwhile()
  if(code STREQUAL "")
    return()
  elseif(NOT code MATCHES "int main")
    set(code "${preamble}int main(void) {\n${code}}\n")
  endif()

  cmake_path(GET page STEM name)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/docs")
  file(CONFIGURE OUTPUT "${folder}/${name}.${language}" CONTENT "@code@" @ONLY)
  nestrnn_add_program(nestrnn_docs_${name} SOURCES "${folder}/${name}.${language}")
  set_target_properties(nestrnn_docs_${name} PROPERTIES LINKER_LANGUAGE CXX C_STANDARD 99
                                                        RUNTIME_OUTPUT_DIRECTORY "${folder}")
  target_compile_options(nestrnn_docs_${name} PRIVATE -Wno-unused -Wno-shadow)
  add_test(NAME docs.${name} COMMAND nestrnn_docs_${name} WORKING_DIRECTORY "${folder}")
  # What the page says that its code prints.
  if(rest MATCHES "^\n*```text\n([^`]*)```")
    string(REGEX REPLACE "([][().*+?|^$])" "\\\\\\1" printed "${CMAKE_MATCH_1}")
    set_tests_properties(docs.${name} PROPERTIES PASS_REGULAR_EXPRESSION "${printed}"
                                                 FAIL_REGULAR_EXPRESSION "Sanitizer|runtime error|terminate")
  endif()
endfunction()

# The models that the pages load.
configure_file(data/onnx/script-gru-chunk/model.onnx docs/model.onnx COPYONLY)
configure_file(data/tutorial/detector.onnx docs/detector.onnx COPYONLY)
configure_file(data/lstm-one-step/model.safetensors docs/model.safetensors COPYONLY)

file(GLOB pages CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/docs/*.md")
foreach(page IN LISTS pages)
  nestrnn_test_page("${page}" cpp)
  nestrnn_test_page("${page}" c)
endforeach()
