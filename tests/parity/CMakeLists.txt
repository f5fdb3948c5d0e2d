foreach(tool place_many time_placement)
  add_executable(${tool} ${tool}.cc)
  target_link_libraries(${tool} PRIVATE placelab_tools nlohmann_json::nlohmann_json)
endforeach()
