graftwork_add_layer(sparse BELOW formats USES nlohmann_json::nlohmann_json)
