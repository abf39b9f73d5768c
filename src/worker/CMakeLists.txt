# Programs that keep another library out of our process.
function(graftwork_add_worker name)
  set(program graftwork-${name}-worker)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${program} ${sources})
  graftwork_set_options(${program})
  graftwork_optimize_lightly(${program})
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${program} PRIVATE nlohmann_json::nlohmann_json ${ARGN})
  target_link_options(${program} PRIVATE LINKER:--as-needed)
  set(workers ${workers} ${program} PARENT_SCOPE)
endfunction()

graftwork_add_worker(tensorflow ${CMAKE_DL_LIBS}) # It crashes beside another protobuf.
graftwork_add_worker(hdf5 hdf5::library) # It crashes on some damaged files.
graftwork_add_worker(onnxruntime graftwork_runtime) # It crashes on some models, valid ones too.
set(workers ${workers} PARENT_SCOPE)

# These link none of our own, and a sanitizer's memory would break the HDF5 worker's limit.
foreach(program IN ITEMS graftwork-tensorflow-worker graftwork-hdf5-worker)
  target_sources(${program} PRIVATE ../base/message.cpp)
  target_compile_options(${program} PRIVATE -fno-sanitize=all)
  target_link_options(${program} PRIVATE -fno-sanitize=all)
endforeach()

# The last layer stands for the whole library, so that whatever links it gets the workers too.
add_dependencies(graftwork_engine ${workers})
