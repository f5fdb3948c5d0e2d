find_package(benchmark REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS sweeps/*.cc)
add_executable(sweeps ${sources})
target_link_libraries(sweeps PRIVATE placelab_harness benchmark::benchmark)

# This checks answers, and no times.
add_test(NAME sweeps_give_right_answers
  COMMAND sweeps --check-virtual --max-size 32 -o ${CMAKE_CURRENT_BINARY_DIR}/small_sweeps.json)
set_tests_properties(sweeps_give_right_answers PROPERTIES LABELS bench)

foreach(tool profile_error schedule_task_graph)
  add_executable(${tool} ${tool}.cc)
  target_link_libraries(${tool} PRIVATE placelab_core nlohmann_json::nlohmann_json)
endforeach()
