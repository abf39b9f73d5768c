graftwork_add_layer(language COLD BELOW network quantization USES absl::strings nlohmann_json::nlohmann_json)
graftwork_embed(language tokenizer_host.py)
