file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(
  io
  SOURCES ${sources}
  USES core nest rnn
  LIBRARIES PkgConfig::nestrnn_zip
  HEADER_LIBRARIES nlohmann_json::nlohmann_json
  INCLUDE_DIRECTORIES "${NESTRNN_XXHASH_DIR}" "${NESTRNN_PROTOZERO_DIR}")
# The ONNX part runs when a graph is loaded or traced, and the arithmetic of its operators is in core.
target_compile_options(nestrnn_io PRIVATE $<$<CONFIG:Release>:-Os>)
list(FILTER sources EXCLUDE REGEX "/io/src/onnx/")
nestrnn_release_options(-O3 ${sources})
