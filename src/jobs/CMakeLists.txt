graftwork_add_layer(jobs COLD BELOW formats USES nlohmann_json::nlohmann_json)
target_compile_definitions(graftwork_jobs PRIVATE GRAFTWORK_VERSION="${PROJECT_VERSION}")
