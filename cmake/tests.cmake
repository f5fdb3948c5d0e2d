if(PLACELAB_HARNESS)
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

# placelab_tests(NAME SOURCE...): one GoogleTest program, with a ctest for each of its tests.
function(placelab_tests name)
  if(NOT PLACELAB_HARNESS)
    return()
  endif()
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE placelab GTest::gmock GTest::gtest_main)
  target_compile_options(${name} PRIVATE -O1) # Builds in half the time.
  gtest_discover_tests(${name} NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST PROPERTIES LABELS unit)
endfunction()
