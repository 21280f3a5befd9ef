file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(serve SOURCES ${sources} USES core nest rnn io
                   INCLUDE_DIRECTORIES "${NESTRNN_DLPACK_DIR}")
