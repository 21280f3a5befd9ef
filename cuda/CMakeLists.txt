nestrnn_add_folder(cuda SOURCES src/absent.cc USES core)
