graftwork_add_layer(commands COLD USES absl::strings CLI11::CLI11 yaml-cpp::yaml-cpp)
target_link_libraries(graftwork_commands PUBLIC graftwork_layers nlohmann_json::nlohmann_json)

# builtin/NAME.cpp defines register_NAME, and this header calls them all.
file(GLOB names CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/builtin builtin/*.cpp)
list(TRANSFORM names REPLACE "(.+)\\.cpp" "void register_\\1(Registry& registry)" OUTPUT_VARIABLE declarations)
list(TRANSFORM names REPLACE "(.+)\\.cpp" "register_\\1" OUTPUT_VARIABLE functions)
list(JOIN declarations ";\n" declarations)
list(JOIN functions ", " functions)
configure_file(builtin.h.in builtin.h @ONLY)
target_include_directories(graftwork_commands PRIVATE ${PROJECT_BINARY_DIR}/src)
