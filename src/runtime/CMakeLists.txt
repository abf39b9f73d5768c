graftwork_add_layer(runtime BELOW formats USES absl::flat_hash_map nlohmann_json::nlohmann_json onnxruntime::header
                                               ${CMAKE_DL_LIBS})
graftwork_embed(runtime tensorrt/tensorrt_host.py)
