graftwork_add_layer(kernels BELOW base USES hwy::hwy)

# These x86 targets add compile time and no instruction that the kernels use. SVE is not tested.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(left_out HWY_ALL_SVE)
else()
  set(left_out "(HWY_SSSE3|HWY_AVX3_ZEN4|HWY_AVX3_SPR|HWY_AVX10_2)")
endif()
target_compile_definitions(graftwork_kernels PUBLIC "HWY_DISABLED_TARGETS=${left_out}")

# kernels.cpp includes the other sources.
file(GLOB included *.cpp)
list(FILTER included EXCLUDE REGEX "/kernels\\.cpp$")
set_source_files_properties(${included} PROPERTIES HEADER_FILE_ONLY ON)

# A fused multiply-add rounds otherwise, and not every instruction set has one.
target_compile_options(graftwork_kernels PRIVATE -ffp-contract=off)
