file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(
  io
  SOURCES ${sources}
  USES core nest rnn
  LIBRARIES nlohmann_json::nlohmann_json PkgConfig::nestrnn_zip)
