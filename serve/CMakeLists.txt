file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(serve SOURCES ${sources} USES core nest rnn io)
