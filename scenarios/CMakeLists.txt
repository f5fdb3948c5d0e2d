find_package(CLI11 REQUIRED)

add_library(placelab_harness STATIC harness/graphs.cc harness/result_file.cc)
target_link_libraries(placelab_harness PUBLIC placelab nlohmann_json::nlohmann_json CLI11::CLI11)
set_property(SOURCE harness/result_file.cc PROPERTY COMPILE_DEFINITIONS
  PLACELAB_VERSION="${PROJECT_VERSION}"
  PLACELAB_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}")

file(GLOB cases CONFIGURE_DEPENDS *.cc)
add_executable(scenarios harness/main.cc harness/picture.cc harness/scenario.cc ${cases})
target_link_libraries(scenarios PRIVATE placelab_harness)
target_compile_options(scenarios PRIVATE -O1) # Builds in half the time.

foreach(file ${cases})
  get_filename_component(name ${file} NAME_WE)
  add_test(NAME ${name} COMMAND scenarios ${name})
  add_test(NAME ${name}.cuda COMMAND scenarios --driver cuda ${name})
  set_tests_properties(${name} PROPERTIES LABELS scenario)
  set_tests_properties(${name}.cuda PROPERTIES LABELS cuda SKIP_RETURN_CODE 77)
endforeach()
