file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
set(tests ${sources})
list(FILTER sources EXCLUDE REGEX _test\\.cc$)
list(FILTER tests INCLUDE REGEX _test\\.cc$)

add_library(placelab_core STATIC ${sources})
target_include_directories(placelab_core PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_features(placelab_core PUBLIC cxx_std_20)
target_link_libraries(placelab_core PUBLIC fmt::fmt Threads::Threads PRIVATE nlohmann_json::nlohmann_json)

# The machine profiles are built into the library.
set(profiles "")
foreach(name t4 l4 v100 a100 h100)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cost/profiles/${name}.json)
  file(READ cost/profiles/${name}.json json)
  string(APPEND profiles "{\"${name}\", R\"json(${json})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT builtin_profiles.h CONTENT
  "inline constexpr const char* kBuiltinProfiles[][2] = {\n@profiles@};\n" @ONLY)
target_include_directories(placelab_core SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

placelab_tests(core_tests ${tests})
