graftwork_add_layer(weights BELOW sparse USES absl::strings)
graftwork_embed(weights checkpoint_layouts.txt)
