graftwork_add_layer(plugin BELOW surgery USES absl::strings nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp re2::re2)
graftwork_embed(plugin pattern_host.py)
