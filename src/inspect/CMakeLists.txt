graftwork_add_layer(inspect BELOW formats)
