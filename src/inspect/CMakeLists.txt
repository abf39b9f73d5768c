graftwork_add_layer(inspect BELOW sparse)
