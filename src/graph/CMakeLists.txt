graftwork_add_layer(graph BELOW tensor USES OpenSSL::Crypto)
