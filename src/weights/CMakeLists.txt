graftwork_add_layer(weights BELOW analysis quant USES absl::strings nlohmann_json::nlohmann_json)
graftwork_embed(weights checkpoint_layouts.txt)
