#include <gtest/gtest.h>

#include "tools/tensorflow/catalog_file.h"
#include "tools/tensorflow/model_file.h"

namespace placelab {
namespace {

TEST(GraphDef, KeepsListsOfEveryKind) {
  const TensorFlowCatalog& catalog = *builtin_catalog();
  const Imported first = ModelFile::from_bytes(R"(node { name: "n" op: "NoOp"
      attr { key: "_words" value { list { s: "a" s: "b" } } }
      attr { key: "_edges" value { list { f: 0.5 f: 2 } } }
      attr { key: "_flags" value { list { b: true b: false } } } })")
                             .import(catalog);
  const Imported second = ModelFile::from_bytes(to_graph_def(first.graph, catalog)).import(catalog);
  const Attrs& attrs = second.graph[0].attrs;
  EXPECT_EQ(attrs.get<std::vector<std::string>>("_words"), (std::vector<std::string>{"a", "b"}));
  EXPECT_EQ(attrs.get<std::vector<double>>("_edges"), (std::vector{0.5, 2.0}));
  EXPECT_EQ(attrs.get<std::vector<bool>>("_flags"), (std::vector{true, false}));
}

}  // namespace
}  // namespace placelab
