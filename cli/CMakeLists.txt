find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(placelab_cli ${sources})
set_target_properties(placelab_cli PROPERTIES OUTPUT_NAME placelab)
target_link_libraries(placelab_cli PRIVATE placelab CLI11::CLI11 nlohmann_json::nlohmann_json)
set_property(SOURCE main.cc PROPERTY COMPILE_DEFINITIONS PLACELAB_VERSION="${PROJECT_VERSION}")

if(PLACELAB_HARNESS)
  placelab_pytest(cli tests PLACELAB_BINARY=$<TARGET_FILE:placelab_cli>)
endif()
