# For code that builds a graph once or only translates, and never loops over weights. GCC compiles
# it in half the time at -Og.
set(GRAFTWORK_COLD_OPTIMIZATION -Og CACHE STRING "How far to optimize code that is not hot")
function(graftwork_optimize_lightly target)
  target_compile_options(${target} PRIVATE $<$<NOT:$<CONFIG:Debug>>:${GRAFTWORK_COLD_OPTIMIZATION}>)
endfunction()

function(graftwork_set_options target)
  # GCC spends a tenth of its time on collecting garbage, unless it may use 512 MiB first.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=524288>)
  # Options structs are filled with designated initializers that leave the defaults out.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wconversion -Wno-sign-conversion
                                           -Wno-missing-field-initializers)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  if(GRAFTWORK_WARNINGS_AS_ERRORS)
    set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ON)
  endif()
endfunction()

# The sources of the current folder as the library graftwork_<name>.
# BELOW lists the layers that it builds on, and USES its third-party libraries. A COLD one is
# optimized lightly.
function(graftwork_add_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer COLD "" "BELOW;USES")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(TRANSFORM layer_BELOW PREPEND graftwork_)
  add_library(graftwork_${name} STATIC ${sources})
  graftwork_set_options(graftwork_${name})
  if(layer_COLD)
    graftwork_optimize_lightly(graftwork_${name})
  else()
    set_property(GLOBAL APPEND PROPERTY graftwork_hot_objects $<TARGET_OBJECTS:graftwork_${name}>)
  endif()
  target_include_directories(graftwork_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include)
  target_compile_features(graftwork_${name} PUBLIC cxx_std_20)
  target_link_libraries(graftwork_${name} PUBLIC ${layer_BELOW} PRIVATE fmt::fmt ${layer_USES})
endfunction()

function(graftwork_add_program name)
  add_executable(${name} ${ARGN})
  graftwork_set_options(${name})
  target_link_libraries(${name} PRIVATE graftwork_layers fmt::fmt)
  # Protobuf's package names dozens of Abseil libraries, each of which costs start-up time.
  target_link_options(${name} PRIVATE LINKER:--as-needed)
endfunction()

# Lets a layer's sources include a file of its folder as a string: "<name>/<file>.inc".
function(graftwork_embed name file)
  file(READ ${file} content)
  file(CONFIGURE OUTPUT ${file}.inc CONTENT "R\"embedded(@content@)embedded\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  target_include_directories(graftwork_${name} PRIVATE ${PROJECT_BINARY_DIR}/src)
endfunction()
