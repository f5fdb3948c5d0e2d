file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
set(tests ${sources})
list(FILTER sources EXCLUDE REGEX _test\\.cc$)
list(FILTER tests INCLUDE REGEX _test\\.cc$)

add_library(placelab_core STATIC ${sources})
target_include_directories(placelab_core PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_compile_features(placelab_core PUBLIC cxx_std_20)
target_link_libraries(placelab_core PUBLIC fmt::fmt Threads::Threads 
  PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

find_package(Protobuf REQUIRED)
find_package(ZLIB REQUIRED)
set(schema ${CMAKE_CURRENT_BINARY_DIR}/core/tensorflow/schema.pb)
add_custom_command(OUTPUT ${schema}.cc ${schema}.h DEPENDS tensorflow/schema.proto
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/tensorflow/schema.proto)
add_custom_target(placelab_schema DEPENDS ${schema}.h) # For the linter, which builds nothing else.
target_sources(placelab_core PRIVATE ${schema}.cc)
set_property(SOURCE ${schema}.cc PROPERTY COMPILE_OPTIONS -w)
target_link_libraries(placelab_core PRIVATE $<BUILD_INTERFACE:protobuf::libprotobuf> ${Protobuf_LIBRARY} ${ZLIB_LIBRARIES})

placelab_embed(builtin_profiles.h kBuiltinProfiles
  cost/profiles/t4.json cost/profiles/l4.json cost/profiles/v100.json cost/profiles/a100.json
  cost/profiles/h100.json)
placelab_embed(builtin_catalogs.h kBuiltinCatalogs
  tensorflow/catalogs/2.22.json tensorflow/catalogs/2.14.json)
placelab_embed(builtin_pages.h kBuiltinPages explain/page.html)
target_include_directories(placelab_core SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

placelab_tests(core_tests ${tests})
