graftwork_add_layer(weights BELOW analysis sparse USES absl::strings)
graftwork_embed(weights checkpoint_layouts.txt)
