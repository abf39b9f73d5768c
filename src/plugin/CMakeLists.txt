graftwork_add_layer(plugin BELOW formats USES nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp re2::re2)

# The library carries the Python script that runs pattern.py files.
file(READ pattern_host.py script)
file(CONFIGURE OUTPUT pattern_host.inc CONTENT "R\"python(@script@)python\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS pattern_host.py)
target_include_directories(graftwork_plugin PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
