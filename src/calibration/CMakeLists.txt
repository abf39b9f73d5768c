graftwork_add_layer(calibration BELOW surgery weights quant USES ${CMAKE_DL_LIBS})

# At -O2, GCC leaves loops of unknown length scalar.
set_source_files_properties(sweep.cpp pruning_solvers.cpp rounding.cpp tally.cpp
                            PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
