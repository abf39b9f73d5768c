cmake_minimum_required(VERSION 3.25)
project(graftwork VERSION 0.1.0 LANGUAGES CXX)

option(GRAFTWORK_BUILD_TESTS "Build the tests and the kernel benchmarks" OFF)
option(GRAFTWORK_BUILD_PYTHON "Build the Python package, for Python_EXECUTABLE" OFF)
option(GRAFTWORK_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Each layer is one unit: the compiler spends most of its time on the templates that all files share.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

set(layers base kernels tensor graph formats jobs runtime sparse quant analysis rewrite weights inspect
           surgery plugin freeze calibration network draw target convert engine quantization debug language)
foreach(layer IN LISTS layers)
  add_subdirectory(src/${layer})
endforeach()
add_subdirectory(src/worker)

# The project's own programs link the layers statically, and so start sooner.
list(TRANSFORM layers PREPEND graftwork_)
add_library(graftwork_layers INTERFACE)
# The linker keeps the first copy of an inline function, so the fully optimized objects go first.
get_property(hot_objects GLOBAL PROPERTY graftwork_hot_objects)
target_link_libraries(graftwork_layers INTERFACE ${hot_objects} ${layers})

include(cmake/library.cmake)

# The program and Python link the commands. The shared library does not hold them.
add_subdirectory(src/commands EXCLUDE_FROM_ALL)

if(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(src/cli)
  add_subdirectory(examples)
  include(cmake/install.cmake)
else()
  add_subdirectory(src/cli EXCLUDE_FROM_ALL)
endif()

if(GRAFTWORK_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(GRAFTWORK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
