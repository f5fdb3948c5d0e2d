// Tensor lists, TensorFlow 1's TensorArrays, and optionals, which are lists of one item or none.
#include "core/ops/families.h"

namespace placelab::records {
namespace {

Contents unfilled(const Shape& declared, std::int64_t length) {
  return {declared, length, std::nullopt};
}

Contents with_item(Contents list, Fact item) {
  // A loop's gradient keeps lists in lists. Deeper ones could nest without end.
  if (item.contents && item.contents->item && item.contents->item->contents) item.contents.reset();
  if (list.item) widen(*list.item, item);
  if (!list.item) list.item = std::move(item);
  return list;
}

Fact item_of(const Contents& list, const Shape& asked) {
  Fact item = list.item.value_or(Fact());
  item.shape = refined(refined(item.shape, list.declared), asked);
  return item;
}

Fact row_of(const Op& op, int port) {
  const Shape& all = op.in(port).shape;
  return {all.rank() > 0 ? Shape(std::span(all.begin() + 1, all.end())) : Shape::unknown()};
}

void stack(const Op& op, std::int64_t length, const Shape& item) {
  need(item.has_rank());
  op.set(joined({length}, {item.begin(), item.end()}));
}

}  // namespace

void add_lists(Records& records) {
  using enum Trait;
  // An array's flow goes where its contents do, so it stands for the list.
  records.add("TensorArrayV3", [](const Op& op) {
    op.set({2});
    op.set_contents(unfilled(op.node.attrs.get<Shape>("element_shape"), kUnknown), 1);
  });
  records.add("TensorArrayScatterV3", [](const Op& op) { op.set_contents({row_of(op, 2).shape}); });
  records.add("TensorArrayWriteV3",
              [](const Op& op) { op.set_contents(with_item(op.contents(3), {op.in(2).shape})); });
  records.add("TensorArrayReadV3", [](const Op& op) {
    op.out().shape = item_of(op.contents(2), Shape::unknown()).shape;
  });
  records.add("TensorArrayGatherV3", [](const Op& op) {
    stack(op, op.dims(1, 1)[0],
          item_of(op.contents(2), op.node.attrs.get<Shape>("element_shape")).shape);
  });
  records.add("EmptyTensorList", [](const Op& op) { op.set_contents(unfilled(op.spelled(0), 0)); },
              kFree, {on_list});
  records.add(
      "TensorListReserve(element_shape: shape_type, num_elements: int32) -> handle: variant",
      [](const Op& op) { op.set_contents(unfilled(op.spelled(0), op.count(1))); }, kFree,
      {on_list});
  records.add(
      "TensorListFromTensor(tensor: element_dtype, element_shape: shape_type) -> output_handle: "
      "variant",
      [](const Op& op) {
        const Shape& all = op.in(0).shape;
        op.set_contents({op.spelled(1), all.rank() > 0 ? all[0] : kUnknown, row_of(op, 0)});
      },
      kMovement, {on_list});
  records.add("TensorListScatterV2",
              [](const Op& op) { op.set_contents({op.spelled(2), op.count(3), row_of(op, 0)}); },
              {}, {on_list});
  records.add("TensorListScatterIntoExistingList",
              [](const Op& op) {
                Contents list = with_item(op.contents(0), row_of(op, 1));
                list.length = kUnknown;
                op.set_contents(list);
              },
              {}, {on_list});
  records.add(
      "TensorListSetItem(input_handle: variant, index: int32, item: element_dtype) -> "
      "output_handle: variant",
      [](const Op& op) {
        Contents list = with_item(op.contents(0), {op.in(2).shape});
        if (op.flag("resize_if_index_out_of_bounds")) list.length = kUnknown;
        op.set_contents(list);
      },
      kView, {puts_item, on_list});
  records.add("TensorListPushBack",
              [](const Op& op) {
                Contents list = with_item(op.contents(0), op.in(1));
                list.length = plus(list.length, 1);
                op.set_contents(list);
              },
              kView, {puts_item, on_list});
  records.add("TensorListResize",
              [](const Op& op) {
                op.set_contents({op.contents(0).declared, op.count(1), op.contents(0).item});
              },
              {}, {on_list});
  records.add("TensorListPopBack",
              [](const Op& op) {
                Contents list = op.contents(0);
                op.out(1) = item_of(list, op.spelled(1));
                list.length = std::max(list.length - 1, kUnknown);
                op.set_contents(list);
              },
              kView, {takes_item, on_list});
  records.add(
      "TensorListGetItem(input_handle: variant, index: int32, element_shape: Tshape) -> item: "
      "element_dtype",
      [](const Op& op) { op.out().shape = item_of(op.contents(0), op.spelled(2)).shape; },
      kMovement, {takes_item, on_list});
  records.add("TensorListGather",
              [](const Op& op) {
                stack(op, op.dims(1, 1)[0], item_of(op.contents(0), op.spelled(2)).shape);
              },
              {}, {takes_all_items, on_list});
  records.add(
      "TensorListStack(input_handle: variant, element_shape: int32) -> tensor: element_dtype",
      [](const Op& op) {
        stack(op, std::max(op.number("num_elements", -1), op.contents(0).length),
              item_of(op.contents(0), op.spelled(1)).shape);
      },
      kMovement, {takes_all_items, on_list});
  records.add("TensorListLength", [](const Op& op) { op.set_scalar(op.contents(0).length); }, kFree,
              {on_list});
  records.add("TensorListElementShape",
              [](const Op& op) {
                const Shape& declared = op.contents(0).declared;
                need(declared.has_rank());
                op.set_vector({declared.begin(), declared.end()});
              },
              {}, {on_list});
  records.add("OptionalNone", [](const Op& op) { op.set_contents(unfilled(Shape::unknown(), 0)); });
  records.add("OptionalFromValue", [](const Op& op) {
    op.set_contents(with_item(unfilled(Shape::unknown(), 1), op.inputs() == 1 ? op.in(0) : Fact()));
  });
  records.add("OptionalGetValue", [](const Op& op) {
    const auto shapes = op.node.attrs.get<std::vector<Shape>>("output_shapes");
    for (int port = 0; port < std::ssize(shapes); ++port)
      op.out(port) = item_of(shapes.size() == 1 ? op.contents(0) : Contents(), shapes[port]);
  });
  records.add("TensorListConcatV2", nullptr, {}, {takes_all_items, on_list});
  records.add_pattern("*TensorList*", nullptr, {}, {on_list});
}

}  // namespace placelab::records
