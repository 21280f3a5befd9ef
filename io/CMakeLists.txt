file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(
  io
  SOURCES ${sources}
  USES core nest rnn
  LIBRARIES PkgConfig::nestrnn_zip
  HEADER_LIBRARIES nlohmann_json::nlohmann_json
  INCLUDE_DIRECTORIES "${NESTRNN_XXHASH_DIR}" "${NESTRNN_PROTOZERO_DIR}")
