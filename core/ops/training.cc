// TensorFlow 1's variables, optimizers, collectives, savers and summaries.
#include "core/ops/families.h"

namespace placelab::records {
namespace {

// It reads the gradient, and reads and writes as much of the variable and of each slot.
template <bool Sparse>
void update(const Work& work) {
  const std::vector<TensorType>& inputs = work.operands.types;
  TensorType gradient;
  double states = 0;
  for (const TensorType& input : inputs) {
    states += input.dtype == DType::resource ? 1 : 0;
    if (assumed_bytes(input) > assumed_bytes(gradient)) gradient = input;
  }
  // TensorFlow 1 variables come first, with the shape of the output.
  if (const auto other = std::find_if(inputs.begin(), inputs.end(),
                                      [&](const TensorType& input) { return input != work.out(); });
      !work.outputs.empty()) {
    states = static_cast<double>(other - inputs.begin());
    if (Sparse && other != inputs.end()) {
      gradient =
          *std::max_element(other, inputs.end(), [](const TensorType& a, const TensorType& b) {
            return assumed_bytes(a) < assumed_bytes(b);
          });
    }
  }
  work.touch(gradient, 1 + 2 * states);
  work.cost.flops = 3 * states * work.cost.elements;
}

}  // namespace

void add_training(Records& records) {
  records.add("VariableShape",
              [](const Op& op) {
                const Shape& held = op.contents(0).declared;
                op.out().shape = Shape::unknown(1);
                if (held.has_rank()) op.set_vector({held.begin(), held.end()});
              },
              kFree, {Trait::folds_from_shape});
  using enum Trait;
  records.add(
      "NcclAllReduce NcclBroadcast NcclReduce CollectiveReduce CollectiveReduceV2 "
      "CollectiveReduceV3 CollectiveBcastSend CollectiveBcastSendV2 DestroyTemporaryVariable",
      like<0>);
  records.add("VariableV2",
              [](const Op& op) { op.out().shape = op.node.attrs.get<Shape>("shape"); }, kFree,
              {reference_variable});
  records.add("TemporaryVariable",
              [](const Op& op) { op.out().shape = op.node.attrs.get<Shape>("shape"); });
  records.add("Variable",
              [](const Op& op) {
                // This op cannot tell a scalar from a shape that is unknown.
                if (const auto& shape = op.node.attrs.get<Shape>("shape"); shape.rank() > 0)
                  op.out().shape = shape;
              },
              kFree, {reference_variable});
  records.add("Assign",
              [](const Op& op) {
                op.out().shape = op.flag("validate_shape") ? refined(op.in(0).shape, op.in(1).shape)
                                                           : op.in(1).shape;
              },
              {kUpdates, Family::streaming, input_only<1, 3>, 1}, {writes_variable, assigns});
  records.add("AssignAdd AssignSub", like<0>, {kUpdates, Family::streaming, input_only<1, 3>, 1},
              {writes_variable});
  records.add("ScatterUpdate ScatterAdd ScatterSub ScatterNdUpdate", like<0>,
              {"gather and scatter", Family::streaming, input_only<2, 3>, 1}, {writes_variable});
  records.add("IsVariableInitialized", scalars, kFree, {housekeeping});
  records.add("TensorArraySizeV3 ScalarSummary HistogramSummary MergeSummary", scalars);
  records.add(
      "ResourceScatterAdd ResourceScatterSub ResourceScatterUpdate ResourceScatterNdAdd "
      "ResourceScatterNdUpdate",
      nullptr, {"gather and scatter", Family::streaming, input_only<2, 3>, 1}, {writes_variable});
  records.add(
      "Save SaveV2 SaveSlices Restore RestoreV2 RestoreSlice MergeV2Checkpoints ShardedFilename "
      "InitializeTable InitializeTableV2 InitializeTableFromTextFile InitializeTableFromTextFileV2 "
      "LookupTableImport LookupTableImportV2",
      nullptr, {}, {housekeeping});
  // An optimizer's update of a TensorFlow 1 variable returns the variable.
  records.add_pattern("Apply* ResourceApply* ResourceSparseApply*", like<0>,
                      {kUpdates, Family::divide, update<false>}, {writes_variable});
  records.add_pattern("SparseApply*", like<0>, {kUpdates, Family::divide, update<true>},
                      {writes_variable});
  records.add_pattern("Scatter*", like<0>, {}, {writes_variable});
}

}  // namespace placelab::records
