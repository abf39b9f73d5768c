graftwork_add_layer(quant BELOW sparse USES absl::strings nlohmann_json::nlohmann_json)
