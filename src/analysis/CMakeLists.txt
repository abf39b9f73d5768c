graftwork_add_layer(analysis BELOW runtime USES absl::strings)
