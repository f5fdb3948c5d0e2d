find_package(Protobuf REQUIRED)
find_package(ZLIB REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS
  files/*.cc tensorflow/*.cc tensorflow/*/*.cc analysis/*.cc render/*.cc)
set(tests ${sources})
list(FILTER sources EXCLUDE REGEX _test\\.cc$)
list(FILTER tests INCLUDE REGEX _test\\.cc$)

set(schema ${CMAKE_CURRENT_BINARY_DIR}/tools/tensorflow/schema.pb)
add_custom_command(OUTPUT ${schema}.cc ${schema}.h DEPENDS tensorflow/schema.proto
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/tensorflow/schema.proto)
add_custom_target(placelab_schema DEPENDS ${schema}.h) # For the linter, which builds nothing else.
set_property(SOURCE ${schema}.cc PROPERTY COMPILE_OPTIONS -w)

add_library(placelab_tools STATIC ${sources} ${schema}.cc)
target_link_libraries(placelab_tools PUBLIC placelab_core
  PRIVATE nlohmann_json::nlohmann_json protobuf::libprotobuf ZLIB::ZLIB)
placelab_optimise(placelab_tools -O2)
placelab_precompile(placelab_tools)
placelab_unite(placelab_tools)

placelab_embed(builtin_catalogs.h kBuiltinCatalogs
  tensorflow/catalogs/2.22.json tensorflow/catalogs/2.14.json)
placelab_embed(builtin_pages.h kBuiltinPages render/page.html render/pictures.js)
placelab_embed(builtin_keras.h kBuiltinKeras tensorflow/catalogs/keras.json)
target_include_directories(placelab_tools SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

placelab_tests(tool_tests ${tests})
