find_package(GTest CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*.cpp)
graftwork_add_program(unit_tests ${sources})
graftwork_optimize_lightly(unit_tests)
target_link_libraries(unit_tests PRIVATE GTest::gtest_main hwy::hwy nlohmann_json::nlohmann_json)
add_test(NAME unit_tests COMMAND unit_tests)

# Every build compiles the fuzz targets, and one with libFuzzer links them.
add_library(fuzz_targets OBJECT fuzz/main.cpp fuzz/targets.cpp)
graftwork_set_options(fuzz_targets)
target_link_libraries(fuzz_targets PUBLIC graftwork_commands fmt::fmt libzip::zip)
if(CMAKE_CXX_FLAGS_RELEASE MATCHES "fuzzer-no-link")
  graftwork_add_program(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
endif()

# Only the lowest layers, so that a build with TSan is quick.
add_executable(thread_tests threads/writer_test.cpp)
graftwork_set_options(thread_tests)
target_link_libraries(thread_tests PRIVATE graftwork_tensor GTest::gtest_main hwy::hwy)
add_test(NAME thread_tests COMMAND thread_tests)

add_executable(measure tools/measure.cpp)
graftwork_set_options(measure)

add_library(faults MODULE tools/faults.cpp)
graftwork_set_options(faults)
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(faults PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_library(stand_in_runtime MODULE tools/stand_in_runtime.cpp)
graftwork_set_options(stand_in_runtime)

# One file that includes every public header, so that two types of one name cannot go unnoticed.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include
     ${PROJECT_SOURCE_DIR}/include/*.h)
list(TRANSFORM headers REPLACE "(.+)" "#include \"\\1\"\n")
list(JOIN headers "" includes)
file(CONFIGURE OUTPUT all_headers.cpp CONTENT "${includes}")
target_sources(unit_tests PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/all_headers.cpp)
