set(program_sources crash_report.cpp main.cpp parser.cpp terminal.cpp)

# The commands, which the program and the Python package share.
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp)
list(REMOVE_ITEM sources ${program_sources})
add_library(graftwork_commands STATIC ${sources})
graftwork_set_options(graftwork_commands)
target_link_libraries(graftwork_commands PUBLIC graftwork_layers fmt::fmt nlohmann_json::nlohmann_json)

graftwork_add_program(graftwork ${program_sources})
target_link_libraries(graftwork PRIVATE graftwork_commands CLI11::CLI11)
target_compile_definitions(graftwork PRIVATE GRAFTWORK_VERSION="${PROJECT_VERSION}")

# These only translate. Optimizing their large template libraries buys nothing.
foreach(target IN ITEMS graftwork_commands graftwork)
  target_compile_options(${target} PRIVATE $<$<CONFIG:Release>:-O1>)
endforeach()
