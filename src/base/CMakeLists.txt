graftwork_add_layer(base USES re2::re2 simdutf::simdutf Threads::Threads ${CMAKE_DL_LIBS})
