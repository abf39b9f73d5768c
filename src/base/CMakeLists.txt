graftwork_add_layer(base USES re2::re2 Threads::Threads ${CMAKE_DL_LIBS})
