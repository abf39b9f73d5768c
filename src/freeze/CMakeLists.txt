graftwork_add_layer(freeze BELOW surgery USES absl::strings)
