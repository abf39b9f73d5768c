graftwork_add_layer(surgery BELOW runtime USES xxhash::header)
