// Ops that pass values on, or keep them: plumbing, variables, queues and iterators.
#include "core/ops/facts.h"
#include "core/ops/op_lists.h"

namespace placelab::shapes {
namespace {

void forward(const Op& op) {
  for (int port = 0; port < op.outputs(); ++port) op.out(port) = op.in(0);
}

}  // namespace

void add_state_rules(Rules& rules) {
  rules.add(op_lists::kForwarding, forward);
  rules.add("Switch RefSwitch _SwitchN", forward);
  rules.add("EnsureShape", [](const Op& op) {
    forward(op);
    op.out().shape = refined(op.in(0).shape, op.node.attrs.get<Shape>("shape"));
  });
  // If it is fed, its shape is given instead.
  rules.add("PlaceholderWithDefault", like<0>);
  rules.add("IdentityN", [](const Op& op) {
    for (int port = 0; port < op.outputs(); ++port) op.out(port) = op.in(port);
  });

  rules.add("VarHandleOp",
            [](const Op& op) { op.set_contents({op.node.attrs.get<Shape>("shape")}); });
  rules.add("VariableV2 TemporaryVariable",
            [](const Op& op) { op.out().shape = op.node.attrs.get<Shape>("shape"); });
  rules.add("Variable", [](const Op& op) {
    // This op cannot tell a scalar from a shape that is unknown.
    if (const auto& shape = op.node.attrs.get<Shape>("shape"); shape.rank() > 0)
      op.out().shape = shape;
  });
  rules.add("ReadVariableOp", [](const Op& op) { op.out().shape = op.contents(0).declared; });
  rules.add("VariableShape", [](const Op& op) {
    const Shape& held = op.contents(0).declared;
    op.out().shape = Shape::unknown(1);
    if (held.has_rank()) op.set_vector({held.begin(), held.end()});
  });
  rules.add("Assign", [](const Op& op) {
    op.out().shape =
        op.flag("validate_shape") ? refined(op.in(0).shape, op.in(1).shape) : op.in(1).shape;
  });
  rules.add(
      "AssignAdd AssignSub ScatterUpdate ScatterAdd ScatterSub ScatterNdUpdate "
      "DestroyTemporaryVariable",
      like<0>);
  rules.add(
      "VarIsInitializedOp IsVariableInitialized TensorArraySizeV3 ScalarSummary "
      "HistogramSummary "
      "MergeSummary",
      scalars);

  rules.add("IteratorGetNext IteratorGetNextSync", [](const Op& op) {
    const auto shapes = op.node.attrs.get<std::vector<Shape>>("output_shapes");
    for (int port = 0; port < std::ssize(shapes); ++port) op.out(port).shape = shapes[port];
  });

  // A queue's handle holds the shapes of its components.
  rules.add("FIFOQueueV2 PaddingFIFOQueueV2 RandomShuffleQueueV2", [](const Op& op) {
    op.set_contents({.components = op.node.attrs.get_or<std::vector<Shape>>("shapes", {})});
  });
  rules.add("QueueDequeueV2 QueueDequeueManyV2 QueueDequeueUpToV2", [](const Op& op) {
    const Dims batch = op.inputs() == 1
                           ? Dims()
                           : Dims{op.node.op == "QueueDequeueManyV2" ? op.scalar(1) : kUnknown};
    for (int port = 0; const Shape& shape : op.contents(0).components) {
      if (shape.has_rank()) op.set(joined(batch, {shape.begin(), shape.end()}), port);
      ++port;
    }
  });
  rules.add(
      "IteratorV2 AnonymousIteratorV3 IteratorFromStringHandleV2 IteratorToStringHandle "
      "OneShotIterator IteratorGetNextAsOptional OptionalHasValue",
      scalars);
}

}  // namespace placelab::shapes
