graftwork_add_layer(convert COLD BELOW freeze target USES absl::strings nlohmann_json::nlohmann_json)
graftwork_embed(convert keras/keras_host.py)
