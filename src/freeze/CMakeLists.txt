graftwork_add_layer(freeze COLD BELOW surgery USES absl::strings)
