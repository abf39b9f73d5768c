graftwork_add_layer(tensor BELOW kernels USES nlohmann_json::nlohmann_json xxhash::header)
