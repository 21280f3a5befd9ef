file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(
  io
  SOURCES ${sources}
  USES core nest rnn
  LIBRARIES PkgConfig::nestrnn_zip
  HEADER_LIBRARIES nlohmann_json::nlohmann_json
  INCLUDE_DIRECTORIES "${NESTRNN_XXHASH_DIR}" "${NESTRNN_PROTOZERO_DIR}")
# The ONNX part runs when a graph is loaded or traced, and the arithmetic of its operators is in core.
file(GLOB_RECURSE onnx CONFIGURE_DEPENDS src/onnx/*.cc)
set_source_files_properties(${onnx} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
