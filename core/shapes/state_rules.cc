// Ops that pass values on, or keep them: plumbing, variables, lists and iterators.
#include "core/graph/op_lists.h"
#include "core/shapes/rules.h"

namespace placelab::shapes {
namespace {

void forward(const Op& op) {
  for (int port = 0; port < op.outputs(); ++port) op.out(port) = op.in(0);
}

// A list is a scalar, and `held` is its shape as if it were stacked.
void make_list(const Op& op, std::int64_t length, const Shape& element) {
  op.set({});
  if (element.has_rank()) op.out().held = Shape(joined({length}, {element.begin(), element.end()}));
}

Shape element_of(const Shape& stacked) {
  return stacked.rank() > 0 ? Shape(std::span(stacked.begin() + 1, stacked.end()))
                            : Shape::unknown();
}

std::int64_t length_of(const Shape& stacked) { return stacked.rank() > 0 ? stacked[0] : kUnknown; }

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
            [](const Op& op) { op.out() = {{}, {}, op.node.attrs.get<Shape>("shape")}; });
  rules.add("VariableV2 TemporaryVariable",
            [](const Op& op) { op.out().shape = op.node.attrs.get<Shape>("shape"); });
  rules.add("Variable", [](const Op& op) {
    // This op cannot tell a scalar from a shape that is unknown.
    if (const auto& shape = op.node.attrs.get<Shape>("shape"); shape.rank() > 0)
      op.out().shape = shape;
  });
  rules.add("ReadVariableOp", [](const Op& op) { op.out().shape = op.in(0).held; });
  rules.add("VariableShape", [](const Op& op) {
    const Shape& held = op.in(0).held;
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
      "VarIsInitializedOp IsVariableInitialized TensorListLength TensorArraySizeV3 ScalarSummary "
      "HistogramSummary "
      "MergeSummary",
      [](const Op& op) { op.set({}); });

  rules.add("IteratorGetNext IteratorGetNextSync OptionalGetValue", [](const Op& op) {
    const auto shapes = op.node.attrs.get<std::vector<Shape>>("output_shapes");
    for (int port = 0; port < std::ssize(shapes); ++port) op.out(port).shape = shapes[port];
  });

  // A queue's handle holds the shapes of its components.
  rules.add("FIFOQueueV2 PaddingFIFOQueueV2 RandomShuffleQueueV2", [](const Op& op) {
    op.out() = {{}, {}, Shape::unknown(), op.node.attrs.get_or<std::vector<Shape>>("shapes", {})};
  });
  rules.add("QueueDequeueV2 QueueDequeueManyV2 QueueDequeueUpToV2", [](const Op& op) {
    const Dims batch = op.inputs() == 1
                           ? Dims()
                           : Dims{op.node.op == "QueueDequeueManyV2" ? op.scalar(1) : kUnknown};
    for (int port = 0; const Shape& shape : op.in(0).components) {
      if (shape.has_rank()) op.set(joined(batch, {shape.begin(), shape.end()}), port);
      ++port;
    }
  });
  rules.add("LookupTableFindV2", [](const Op& op) {
    if (op.in(2).shape.rank() == 0) like<1>(op);
  });

  // A TensorArray's flow goes where its contents do, so it stands for the list.
  rules.add("TensorArrayV3", [](const Op& op) {
    op.set({2});
    op.out(1) = {{}};
    const auto& element = op.node.attrs.get<Shape>("element_shape");
    if (element.has_rank())
      op.out(1).held = Shape(joined({kUnknown}, {element.begin(), element.end()}));
  });
  rules.add("TensorArrayScatterV3",
            [](const Op& op) { make_list(op, kUnknown, element_of(op.in(2).shape)); });
  rules.add("TensorArrayWriteV3", [](const Op& op) { make_list(op, kUnknown, op.in(2).shape); });
  rules.add("TensorArrayReadV3", [](const Op& op) { op.out().shape = element_of(op.in(2).held); });
  rules.add("TensorArrayGatherV3", [](const Op& op) {
    const Shape element =
        refined(op.node.attrs.get<Shape>("element_shape"), element_of(op.in(2).held));
    if (element.has_rank()) op.set(joined(op.dims(1, 1), {element.begin(), element.end()}));
  });

  rules.add("EmptyTensorList", [](const Op& op) { make_list(op, kUnknown, op.spelled(0)); });
  rules.add("TensorListReserve", [](const Op& op) {
    make_list(op, kUnknown, op.spelled(0));
    make_list(op, op.scalar(1), op.spelled(0));
  });
  rules.add("TensorListFromTensor", [](const Op& op) { op.out() = {{}, {}, op.in(0).shape}; });
  rules.add("TensorListSetItem", [](const Op& op) {
    const Shape& held = op.in(0).held;
    make_list(op, op.flag("resize_if_index_out_of_bounds") ? kUnknown : length_of(held),
              element_of(held));
  });
  rules.add("TensorListPushBack",
            [](const Op& op) { make_list(op, kUnknown, element_of(op.in(0).held)); });
  rules.add("TensorListPopBack", [](const Op& op) {
    make_list(op, kUnknown, element_of(op.in(0).held));
    op.out(1).shape = refined(element_of(op.in(0).held), op.spelled(1));
  });
  rules.add("TensorListGetItem", [](const Op& op) {
    op.out().shape = refined(element_of(op.in(0).held), op.spelled(2));
  });
  rules.add("TensorListStack", [](const Op& op) {
    const Shape element = refined(element_of(op.in(0).held), op.spelled(1));
    need(element.has_rank());
    op.set(joined({std::max(op.number("num_elements", -1), length_of(op.in(0).held))},
                  {element.begin(), element.end()}));
  });
}

}  // namespace placelab::shapes
