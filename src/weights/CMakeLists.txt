graftwork_add_layer(weights BELOW sparse)
