graftwork_add_layer(draw COLD BELOW plugin weights USES nlohmann_json::nlohmann_json)
graftwork_embed(draw page.html)
