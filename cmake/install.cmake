# What `cmake --install` and CPack deliver. Each folder installs its own headers.
include(CMakePackageConfigHelpers)

set(config_folder "${CMAKE_INSTALL_LIBDIR}/cmake/nestrnn")
set_target_properties(nestrnn_headers PROPERTIES EXPORT_NAME headers)
install(TARGETS nestrnn nestrnn_headers EXPORT nestrnn INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT nestrnn NAMESPACE nestrnn:: FILE nestrnn-targets.cmake DESTINATION "${config_folder}")
configure_file(cmake/nestrnn-config.cmake.in nestrnn-config.cmake @ONLY)
write_basic_package_version_file(nestrnn-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/nestrnn-config.cmake"
              "${PROJECT_BINARY_DIR}/nestrnn-config-version.cmake" DESTINATION "${config_folder}")
install(FILES LICENSE TYPE DOC)

# The paths are relative to the file, so that an archive works wherever it is unpacked.
file(RELATIVE_PATH pc_libdir "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_LIBDIR}")
file(RELATIVE_PATH pc_includedir "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig"
     "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
if(NOT BUILD_SHARED_LIBS)
  set(pc_requires "spdlog fmt libhwy libzip")
  set(pc_libs "-lstdc++ -lm -pthread")
  if(NESTRNN_HAS_CUDA)
    string(PREPEND pc_libs "-L${CUDAToolkit_LIBRARY_DIR} -lcudart_static -ldl -lrt ")
  endif()
endif()
configure_file(cmake/nestrnn.pc.in nestrnn.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/nestrnn.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# An archive has the libraries that we link in a folder of their own. An RPATH, unlike a RUNPATH,
# also serves their dependencies.
if(BUILD_SHARED_LIBS)
  set_target_properties(nestrnn PROPERTIES INSTALL_RPATH "$ORIGIN/nestrnn")
  target_link_options(nestrnn PRIVATE LINKER:--disable-new-dtags)
endif()
add_custom_target(nestrnn_installed DEPENDS nestrnn) # all that `cmake --install` needs
file(RELATIVE_PATH libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
foreach(program nestrnn_cli nestrnn-server)
  if(TARGET ${program})
    set_target_properties(${program} PROPERTIES INSTALL_RPATH
                                                "$ORIGIN/${libraries};$ORIGIN/${libraries}/nestrnn")
    target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)
    install(TARGETS ${program})
    add_dependencies(nestrnn_installed ${program})
  endif()
endforeach()
if(NESTRNN_BUILD_CLI)
  install(FILES cli/demo/cmudict-LICENSE TYPE DOC)
endif()
if(NESTRNN_BUILD_TRITON)
  set_target_properties(triton_nestrnn PROPERTIES INSTALL_RPATH "$ORIGIN/../../..;$ORIGIN/../../../nestrnn")
  install(TARGETS triton_nestrnn DESTINATION "${CMAKE_INSTALL_LIBDIR}/tritonserver/backends/nestrnn")
  add_dependencies(nestrnn_installed triton_nestrnn)
endif()

if(PROJECT_IS_TOP_LEVEL AND BUILD_SHARED_LIBS)
  configure_file(cmake/bundle.cmake.in bundle.cmake @ONLY)
  set(CPACK_PRE_BUILD_SCRIPTS "${PROJECT_BINARY_DIR}/bundle.cmake")
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_CONTACT "The nestrnn project")
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON) # which also has ldconfig run
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS libeigen3-dev)
  include(CPack)
endif()
