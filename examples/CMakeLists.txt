graftwork_add_program(make_demo_model make_demo_model.cpp)

foreach(example IN ITEMS gpt2 llama)
  graftwork_add_program(${example} ${example}.cpp language_model.cpp)
  graftwork_optimize_lightly(${example})
  target_link_libraries(${example} PRIVATE nlohmann_json::nlohmann_json)
  set_target_properties(${example} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
endforeach()
