file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(rnn SOURCES ${sources} USES core nest)
