graftwork_add_layer(runtime BELOW formats USES onnxruntime::header ${CMAKE_DL_LIBS})
