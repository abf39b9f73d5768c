# libgraftwork.so, which other projects link as graftwork::graftwork. Its headers show no
# third-party type, so they need none of its dependencies.
list(TRANSFORM layers REPLACE "(.+)" "$<TARGET_OBJECTS:\\1>" OUTPUT_VARIABLE objects)
add_library(graftwork_library SHARED ${objects})
add_library(graftwork::graftwork ALIAS graftwork_library)
set_target_properties(graftwork_library PROPERTIES
  OUTPUT_NAME graftwork EXPORT_NAME graftwork LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_libraries(graftwork_library PRIVATE ${layers})
target_link_options(graftwork_library PRIVATE LINKER:--as-needed LINKER:--no-undefined
                                              LINKER:--exclude-libs,libonnx.a:libonnx_proto.a)
target_compile_features(graftwork_library PUBLIC cxx_std_20)
target_include_directories(graftwork_library PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)

include(GNUInstallDirs)
set(bundle_dir ${CMAKE_INSTALL_LIBDIR}/graftwork)

# A process has one C++ runtime, so a program must load the newer one itself.
if(brings_cxx_runtime)
  target_link_libraries(graftwork_library INTERFACE
    $<BUILD_INTERFACE:${dependency_library_dir}libstdc++.so.6>
    $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${bundle_dir}/cxx/libstdc++.so.6>)
endif()
