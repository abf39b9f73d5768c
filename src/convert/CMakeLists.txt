graftwork_add_layer(convert BELOW freeze USES absl::strings nlohmann_json::nlohmann_json)
graftwork_embed(convert kernels.txt)
graftwork_embed(convert keras/keras_host.py)
