graftwork_add_layer(sparse BELOW jobs USES absl::strings nlohmann_json::nlohmann_json)
