graftwork_add_layer(network BELOW plugin sparse USES nlohmann_json::nlohmann_json)
