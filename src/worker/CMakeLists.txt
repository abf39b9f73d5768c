# Programs that keep another library out of our process. They link none of our own.
function(graftwork_add_worker name layer)
  set(program graftwork-${name}-worker)
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_executable(${program} ${sources})
  graftwork_set_options(${program})
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${program} PRIVATE ${ARGN})
  # A sanitizer's own memory would break the limit that the HDF5 worker sets.
  target_compile_options(${program} PRIVATE -fno-sanitize=all)
  target_link_options(${program} PRIVATE -fno-sanitize=all)
  add_dependencies(graftwork_${layer} ${program})
  set(workers ${workers} ${program} PARENT_SCOPE)
endfunction()

graftwork_add_worker(tensorflow runtime ${CMAKE_DL_LIBS}) # It crashes beside another protobuf.
graftwork_add_worker(hdf5 formats hdf5::library) # It crashes on some damaged files.
set(workers ${workers} PARENT_SCOPE)
