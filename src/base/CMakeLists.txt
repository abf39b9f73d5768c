graftwork_add_layer(base USES nlohmann_json::nlohmann_json re2::re2 simdutf::simdutf
                              Threads::Threads ${CMAKE_DL_LIBS})
graftwork_embed(base graftwork_channel.py)
