file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cc)
nestrnn_add_folder(graph SOURCES ${sources} USES core nest)
# The compiler itself runs once for each shape, and the kernels that it picks are in core.
file(GLOB_RECURSE compiler CONFIGURE_DEPENDS src/passes/*.cc src/lowering/*.cc)
set_source_files_properties(${compiler} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>)
