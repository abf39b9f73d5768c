graftwork_add_layer(engine COLD BELOW network target weights USES absl::strings nlohmann_json::nlohmann_json)
