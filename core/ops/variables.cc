// Resource variables. The builder gives each read and update the attribute "shape"; a file does
// not.
#include "core/ops/families.h"

namespace placelab::records {
namespace {

Shape variable_shape(const Op& op) {
  return refined(op.contents(0).declared, op.node.attrs.get_or("shape", Shape::unknown()));
}

void read(const Op& op) { op.out().shape = variable_shape(op); }

void update(const Op& op) {
  if (!variable_shape(op).compatible_with(op.in(1).shape))
    reject("the variable has shape {}, but the value has shape {}", variable_shape(op),
           op.in(1).shape);
}

}  // namespace

void add_variables(Records& records) {
  using enum Trait;
  records.add("VarHandleOp() -> resource: resource!",
              [](const Op& op) { op.set_contents({op.node.attrs.get<Shape>("shape")}); }, kFree,
              {variable_handle});
  records.add("ReadVariableOp(resource: resource) -> value: dtype!", read, kFree, {reads_variable});
  records.add("VarIsInitializedOp(resource: resource) -> is_initialized: bool!", scalars, kFree,
              {housekeeping});
  records.add("AssignVariableOp(resource: resource, value: dtype)!", update, kFree, {assigns});
  records.add("AssignAddVariableOp(resource: resource, value: dtype)!", update,
              {kUpdates, Family::streaming, input_only<1, 3>, 1}, {adds_to_variable});
  records.add("AssignSubVariableOp(resource: resource, value: dtype)!", update,
              {kUpdates, Family::streaming, input_only<1, 3>, 1}, {adds_to_variable});
}

}  // namespace placelab::records
