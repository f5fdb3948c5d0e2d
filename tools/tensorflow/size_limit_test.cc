#include "tools/tensorflow/size_limit.h"

#include "tests/testing.h"

namespace placelab {
namespace {

TEST(SizeLimit, RefusesANestThatWouldInlineToBillionsOfNodes) {
  auto function = std::make_shared<Function>();
  for (int level = 0; level < 40; ++level) {
    const FunctionRef callee = std::exchange(function, std::make_shared<Function>());
    for (const auto* name : {"a", "b"}) {
      function->body.add({.name = name, .op = OpType("PartitionedCall"), .attrs = {{"f", callee}}});
    }
  }
  EXPECT_ERROR(check_flat_size(function->body), "limit of 5000000 nodes");
}

}  // namespace
}  // namespace placelab
