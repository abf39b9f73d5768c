graftwork_add_layer(graph BELOW tensor USES absl::flat_hash_map absl::flat_hash_set OpenSSL::Crypto)
