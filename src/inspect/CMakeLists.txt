graftwork_add_layer(inspect BELOW sparse USES nlohmann_json::nlohmann_json xxhash::header)
