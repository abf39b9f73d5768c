graftwork_add_layer(debug BELOW engine USES re2::re2)
