file(GLOB sources CONFIGURE_DEPENDS *.cpp)
graftwork_add_program(graftwork ${sources})
target_link_libraries(graftwork PRIVATE graftwork_commands CLI11::CLI11)
target_compile_definitions(graftwork PRIVATE GRAFTWORK_VERSION="${PROJECT_VERSION}")

# It only parses and prints, but the linker prefers its inline functions to the layers'.
target_compile_options(graftwork PRIVATE $<$<CONFIG:Release>:-O1>)
