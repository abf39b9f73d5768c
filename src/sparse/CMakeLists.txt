graftwork_add_layer(sparse BELOW formats USES nlohmann_json::nlohmann_json)
set_source_files_properties(remote.cpp PROPERTIES COMPILE_DEFINITIONS
                            GRAFTWORK_VERSION="${PROJECT_VERSION}")
