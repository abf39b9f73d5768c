graftwork_add_layer(formats BELOW graph USES ONNX::onnx nlohmann_json::nlohmann_json libzip::zip
                                             re2::re2 absl::strings Snappy::snappy Crc32c::crc32c
                                             yaml-cpp::yaml-cpp)
graftwork_embed(formats tensorflow/operators.txt)
graftwork_embed(formats tensorflow/schema.txt)
graftwork_embed(formats arrays/data_loader_host.py)
