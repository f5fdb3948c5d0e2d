file(GLOB sources CONFIGURE_DEPENDS */*.cc)
set(tests ${sources})
list(FILTER sources EXCLUDE REGEX _test\\.cc$)
list(FILTER tests INCLUDE REGEX _test\\.cc$)

add_library(placelab_core STATIC ${sources})
target_include_directories(placelab_core PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_compile_features(placelab_core PUBLIC cxx_std_20)
find_package(Iconv REQUIRED) # Part of glibc, but a library of its own in conda-forge.
target_link_libraries(placelab_core PUBLIC fmt::fmt Threads::Threads Iconv::Iconv
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
placelab_optimise(placelab_core -O2)
placelab_precompile(placelab_core)
placelab_unite(placelab_core)

placelab_embed(builtin_profiles.h kBuiltinProfiles
  cost/profiles/t4.json cost/profiles/l4.json cost/profiles/v100.json cost/profiles/a100.json
  cost/profiles/h100.json)
placelab_embed(builtin_cards.h kBuiltinCards cost/cards.json cost/fitted.json)
target_include_directories(placelab_core SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

placelab_tests(core_tests ${tests})
