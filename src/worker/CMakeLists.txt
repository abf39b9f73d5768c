# TensorFlow crashes beside another protobuf, so this program links none of our libraries.
add_executable(graftwork-tensorflow-worker main.cpp)
graftwork_set_options(graftwork-tensorflow-worker)
target_include_directories(graftwork-tensorflow-worker PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(graftwork-tensorflow-worker PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(graftwork_runtime graftwork-tensorflow-worker)
