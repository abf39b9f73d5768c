graftwork_add_layer(graph BELOW tensor)
