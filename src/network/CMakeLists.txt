graftwork_add_layer(network COLD BELOW plugin sparse USES nlohmann_json::nlohmann_json)
