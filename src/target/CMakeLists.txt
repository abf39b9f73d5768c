graftwork_add_layer(target COLD BELOW plugin USES absl::strings)
graftwork_embed(target kernels.txt)
graftwork_embed(target tensorrt.txt)
graftwork_embed(target tensorrt_rtx.txt)
