graftwork_add_layer(surgery BELOW quant rewrite USES absl::strings xxhash::header)
graftwork_embed(surgery casting/signatures.txt)
