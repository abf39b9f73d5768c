# `cmake --install`: the programs, the headers, the library and its package.
if(SKBUILD)
  return() # python/CMakeLists.txt lays out a wheel.
endif()

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/graftwork)

set_target_properties(graftwork graftwork_library ${workers} PROPERTIES
  INSTALL_RPATH "$ORIGIN/../${bundle_dir};$ORIGIN/../${bundle_dir}/cxx")
install(TARGETS graftwork ${workers})
install(TARGETS graftwork_library EXPORT graftwork INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/graftwork TYPE INCLUDE)
install(EXPORT graftwork NAMESPACE graftwork:: FILE graftwork-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(graftwork-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/graftwork-config-version.cmake DESTINATION ${package_dir})

if(GRAFTWORK_INSTALL_DEPENDENCIES)
  configure_file(cmake/bundle.cmake.in bundle.cmake @ONLY)
  install(CODE "set(library \"$<TARGET_FILE:graftwork_library>\")")
  install(SCRIPT ${PROJECT_BINARY_DIR}/bundle.cmake)
endif()
