graftwork_add_layer(debug COLD BELOW engine USES re2::re2)
