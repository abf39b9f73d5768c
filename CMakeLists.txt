cmake_minimum_required(VERSION 3.25)
project(graftwork VERSION 0.1.0 LANGUAGES CXX)

option(GRAFTWORK_BUILD_TESTS "Build the tests and the kernel benchmarks" OFF)
option(GRAFTWORK_WARNINGS_AS_ERRORS "Fail on a compiler warning" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

foreach(layer IN ITEMS base kernels tensor graph formats runtime sparse weights inspect surgery plugin
                       freeze network draw convert worker cli)
  add_subdirectory(src/${layer})
endforeach()

# What a program links to use the library.
add_library(graftwork_library INTERFACE)
target_link_libraries(graftwork_library INTERFACE graftwork_weights graftwork_inspect
                                                  graftwork_network graftwork_draw graftwork_convert)
add_library(graftwork::graftwork ALIAS graftwork_library)

add_subdirectory(examples)

if(GRAFTWORK_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
