graftwork_add_layer(engine BELOW network USES absl::strings nlohmann_json::nlohmann_json)
graftwork_embed(engine tensorrt.txt)
