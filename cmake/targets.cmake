# The language, warnings and sanitizers of every target of ours. Only C++20 reaches a host project.
function(nestrnn_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF COMPILE_WARNING_AS_ERROR
                                             ${NESTRNN_WARNINGS_AS_ERRORS})
  set(flags -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    list(APPEND flags -Wno-restrict) # g++ 12 sees an overlap in "text" + std::string
  endif()
  if(NESTRNN_SANITIZE)
    list(APPEND flags -fsanitize=${NESTRNN_SANITIZE} -fno-sanitize-recover=all
         -fno-omit-frame-pointer)
    target_compile_definitions(${target} PRIVATE NESTRNN_SANITIZED)
    target_link_options(${target} PUBLIC -fsanitize=${NESTRNN_SANITIZE})
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endfunction()

# Reading the standard library's headers is otherwise half of the time that a file takes.
function(nestrnn_precompile target)
  set(headers algorithm array chrono cmath filesystem functional map memory mutex numeric optional
      ranges set span string unordered_map variant vector)
  # Without optimisation, fmt has g++ optimise its header, and a precompiled one leaks that to others.
  if(CMAKE_BUILD_TYPE STREQUAL "Release" OR NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    list(APPEND headers fmt/format.h)
  endif()
  list(TRANSFORM headers REPLACE ".+" "<\\0>")
  target_precompile_headers(${target} PRIVATE ${headers})
endfunction()

# nestrnn_release_options(OPTIONS file...)
# Compiles some files of a release build their own way, which the precompiled header then doesn't fit.
function(nestrnn_release_options options)
  set_property(SOURCE ${ARGN} APPEND PROPERTY COMPILE_OPTIONS "$<$<CONFIG:Release>:${options}>")
  string(TOLOWER "${CMAKE_BUILD_TYPE};${CMAKE_CONFIGURATION_TYPES}" types)
  if("release" IN_LIST types)
    set_property(SOURCE ${ARGN} PROPERTY SKIP_PRECOMPILE_HEADERS ON)
  endif()
endfunction()

# nestrnn_add_folder(NAME SOURCES file... [USES folder...] [LIBRARIES target...]
#                    [HEADER_LIBRARIES target...] [INCLUDE_DIRECTORIES folder...])
# Compiles a folder into the library. It sees the public headers of the folders that it uses.
function(nestrnn_add_folder name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;LIBRARIES;HEADER_LIBRARIES;INCLUDE_DIRECTORIES")
  set(target nestrnn_${name})
  add_library(${target} OBJECT ${arg_SOURCES})
  nestrnn_configure(${target})
  nestrnn_precompile(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  # Fusing a multiply and an add at the compiler's whim would make bits depend on inlining. Kernels
  # move elements as integers of the same width, hence the aliasing rule.
  set(flags -ffp-contract=off -fno-strict-aliasing -fno-semantic-interposition)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}")
  foreach(folder IN LISTS name arg_USES)
    target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/${folder}/include")
  endforeach()
  target_include_directories(${target} SYSTEM PRIVATE ${arg_INCLUDE_DIRECTORIES})
  target_link_libraries(${target} PRIVATE fmt::fmt ${arg_LIBRARIES} ${arg_HEADER_LIBRARIES})

  target_sources(nestrnn PRIVATE $<TARGET_OBJECTS:${target}>)
  target_link_libraries(nestrnn PRIVATE fmt::fmt ${arg_LIBRARIES})
  if(EXISTS "${CMAKE_CURRENT_SOURCE_DIR}/include")
    target_include_directories(nestrnn_headers
                               INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
    if(NESTRNN_INSTALL)
      install(DIRECTORY include/ TYPE INCLUDE)
    endif()
  endif()
endfunction()

# nestrnn_add_program(NAME SOURCES file... [LIBRARIES target...])
function(nestrnn_add_program name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  nestrnn_configure(${name})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} nestrnn::nestrnn)
endfunction()
