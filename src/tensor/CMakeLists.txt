graftwork_add_layer(tensor BELOW kernels USES xxhash::header)
