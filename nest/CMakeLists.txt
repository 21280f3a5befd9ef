file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(nest SOURCES ${sources} USES core)
