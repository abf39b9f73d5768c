find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_DIR
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package_dir ${CMAKE_CURRENT_BINARY_DIR}/graftwork)
file(GLOB sources CONFIGURE_DEPENDS src/*.cpp)
# From Python 3.12 on, one module serves every later version.
nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NB_DOMAIN graftwork ${sources})
graftwork_set_options(_core)
target_link_libraries(_core PRIVATE graftwork_commands)
target_compile_definitions(_core PRIVATE GRAFTWORK_VERSION="${PROJECT_VERSION}")
target_link_options(_core PRIVATE LINKER:--as-needed LINKER:--exclude-libs,ALL)
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_dir})

# Links make build/python a folder that Python can import from, with nothing installed.
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} graftwork*/*.py
     graftwork*/py.typed)
file(MAKE_DIRECTORY ${package_dir} ${package_dir}_launcher)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${module} ${CMAKE_CURRENT_BINARY_DIR}/${module} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_BINARY_DIR}/bin ${package_dir}/bin SYMBOLIC)

# This Python may have loaded an older C++ runtime than the unpatched dependencies need.
set(python ${CMAKE_COMMAND} -E env
           LD_PRELOAD=$<$<BOOL:${brings_cxx_runtime}>:${dependency_library_dir}libstdc++.so.6>
           ${Python_EXECUTABLE})
set(writer ${PROJECT_SOURCE_DIR}/scripts/python_commands.py)
set(generated _core.pyi _passes.py commands.py options.py steps.py)
list(TRANSFORM generated PREPEND ${package_dir}/)
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${python} ${NB_DIR}/stubgen.py --quiet --import ${package_dir} --module _core
          --output-file ${package_dir}/_core.pyi
  COMMAND ${python} -B ${writer} ${package_dir}
  DEPENDS _core ${writer})
add_custom_target(graftwork_python ALL DEPENDS ${generated})

if(SKBUILD)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN/lib)
  set_target_properties(graftwork ${workers} PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
  install(TARGETS _core DESTINATION graftwork COMPONENT python)
  install(TARGETS graftwork ${workers} DESTINATION graftwork/bin COMPONENT python)
  install(FILES ${generated} DESTINATION graftwork COMPONENT python)
  install(DIRECTORY ${GRAFTWORK_WHEEL_FILES}/ DESTINATION graftwork COMPONENT python)
endif()
