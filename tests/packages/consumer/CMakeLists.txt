# A project that uses Graftwork: installed, or from the repository that GRAFTWORK_URL names.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(GRAFTWORK_URL)
  include(FetchContent)
  # Building where a checkout does lets ccache serve the objects. Cloning removes that folder.
  FetchContent_Declare(graftwork GIT_REPOSITORY ${GRAFTWORK_URL} GIT_TAG main
                       PATCH_COMMAND ${CMAKE_COMMAND} -E make_directory build
                       BINARY_DIR ${PROJECT_BINARY_DIR}/_deps/graftwork-src/build)
  FetchContent_MakeAvailable(graftwork)
else()
  find_package(graftwork 0.1 REQUIRED)
endif()

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE graftwork::graftwork)
