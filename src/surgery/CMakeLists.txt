graftwork_add_layer(surgery BELOW runtime USES absl::strings xxhash::header)
graftwork_embed(surgery casting/signatures.txt)
