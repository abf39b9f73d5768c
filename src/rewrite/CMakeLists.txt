graftwork_add_layer(rewrite BELOW analysis USES absl::flat_hash_map absl::flat_hash_set absl::strings)
