file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(graph SOURCES ${sources} USES core nest)
# The compiler itself runs once for each shape, and the kernels that it picks are in core. The
# lowering also holds the code that calls them.
file(GLOB_RECURSE passes CONFIGURE_DEPENDS src/passes/*.cc src/time_rules.cc)
nestrnn_release_options(-Os ${passes})
file(GLOB_RECURSE lowering CONFIGURE_DEPENDS src/lowering/*.cc)
nestrnn_release_options(-O2 ${lowering})
