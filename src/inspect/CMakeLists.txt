graftwork_add_layer(inspect BELOW quant USES nlohmann_json::nlohmann_json xxhash::header)
