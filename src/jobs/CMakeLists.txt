graftwork_add_layer(jobs BELOW formats USES nlohmann_json::nlohmann_json)
set_source_files_properties(tasks.cpp PROPERTIES COMPILE_DEFINITIONS
                            GRAFTWORK_VERSION="${PROJECT_VERSION}")
