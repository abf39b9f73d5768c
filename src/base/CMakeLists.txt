graftwork_add_layer(base USES re2::re2 Threads::Threads)
