graftwork_add_layer(rewrite BELOW analysis USES absl::strings)
