file(GLOB sources CONFIGURE_DEPENDS *.cpp)
graftwork_add_program(graftwork ${sources})
target_link_libraries(graftwork PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(graftwork PRIVATE GRAFTWORK_VERSION="${PROJECT_VERSION}")

# The command line only translates. Optimizing its large template libraries buys nothing.
target_compile_options(graftwork PRIVATE $<$<CONFIG:Release>:-O1>)
