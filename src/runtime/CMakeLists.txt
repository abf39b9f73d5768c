graftwork_add_layer(runtime BELOW formats USES nlohmann_json::nlohmann_json onnxruntime::header
                                               ${CMAKE_DL_LIBS})
graftwork_embed(runtime tensorrt/tensorrt_host.py)
