option(GRAFTWORK_INSTALL_DEPENDENCIES "Install environment.yml, and build against that" ON)
set(GRAFTWORK_DEPENDENCY_DIR ${PROJECT_SOURCE_DIR}/.deps/build CACHE PATH "Where to install it")

if(GRAFTWORK_INSTALL_DEPENDENCIES)
  find_program(GRAFTWORK_INSTALLING_PYTHON python3 REQUIRED)
  execute_process(
    COMMAND ${GRAFTWORK_INSTALLING_PYTHON} scripts/install_environment.py environment.yml
            ${GRAFTWORK_DEPENDENCY_DIR}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(
    COMMAND ${GRAFTWORK_INSTALLING_PYTHON} -B scripts/install_onnx.py ${GRAFTWORK_DEPENDENCY_DIR}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS environment.yml
                                                         scripts/install_onnx.py)
  list(PREPEND CMAKE_PREFIX_PATH ${GRAFTWORK_DEPENDENCY_DIR}-onnx ${GRAFTWORK_DEPENDENCY_DIR})
endif()

find_package(Threads REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(re2 CONFIG REQUIRED)
find_package(simdutf CONFIG REQUIRED)
find_package(ONNX 1.24 CONFIG REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(libzip CONFIG REQUIRED)
find_package(Snappy CONFIG REQUIRED)
find_package(Crc32c CONFIG REQUIRED)
find_package(OpenSSL CONFIG REQUIRED)
find_package(yaml-cpp CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

# Conda's libraries need the C++ runtime that is installed with them, which is often newer than the
# compiler's. Its folder is on the run path anyway, so this makes the linker see the same one.
cmake_path(SET dependency_library_dir NORMALIZE "${fmt_DIR}/../..")
if(EXISTS "${dependency_library_dir}/libstdc++.so")
  set(brings_cxx_runtime ON)
  link_directories("${dependency_library_dir}")
endif()

# ONNX Runtime is loaded when it is first needed, so the build takes only its header.
find_path(ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h REQUIRED
          PATH_SUFFIXES onnxruntime onnxruntime/core/session)
add_library(onnxruntime::header INTERFACE IMPORTED)
target_include_directories(onnxruntime::header INTERFACE ${ONNXRUNTIME_INCLUDE_DIR})

# FindHDF5 would need the C language enabled.
find_path(HDF5_INCLUDE_DIR hdf5.h REQUIRED)
find_library(HDF5_LIBRARY hdf5 REQUIRED)
add_library(hdf5::library INTERFACE IMPORTED)
target_include_directories(hdf5::library INTERFACE ${HDF5_INCLUDE_DIR})
target_link_libraries(hdf5::library INTERFACE ${HDF5_LIBRARY})

# xxHash ships no CMake package, and is used as a header alone.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
add_library(xxhash::header INTERFACE IMPORTED)
target_include_directories(xxhash::header INTERFACE ${XXHASH_INCLUDE_DIR})
target_compile_definitions(xxhash::header INTERFACE XXH_INLINE_ALL)
