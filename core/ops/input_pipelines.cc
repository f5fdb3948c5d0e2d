// Datasets, iterators, and TensorFlow 1's queues.
#include "core/ops/families.h"

namespace placelab::records {
namespace {

void dataset(const Op& op) {
  if (op.outputs() > 0 && op.node.outputs[0].dtype == DType::variant) op.set({});
}

void dequeue(const Op& op, const Dims& batch) {
  for (int port = 0; const Shape& shape : op.contents(0).components) {
    if (shape.has_rank()) op.set(joined(batch, {shape.begin(), shape.end()}), port);
    ++port;
  }
}

}  // namespace

void add_input_pipelines(Records& records) {
  using enum Trait;
  records.add("IteratorGetNext IteratorGetNextSync",
              [](const Op& op) {
                const auto shapes = op.node.attrs.get<std::vector<Shape>>("output_shapes");
                for (int port = 0; port < std::ssize(shapes); ++port)
                  op.out(port).shape = shapes[port];
              },
              {}, {reads_iterator});
  // A queue's handle holds the shapes of its components.
  records.add("FIFOQueueV2 PaddingFIFOQueueV2 RandomShuffleQueueV2", [](const Op& op) {
    op.set_contents({.components = op.node.attrs.get_or<std::vector<Shape>>("shapes", {})});
  });
  records.add("QueueDequeueV2", [](const Op& op) { dequeue(op, {}); });
  records.add("QueueDequeueManyV2", [](const Op& op) { dequeue(op, {op.scalar(1)}); });
  records.add("QueueDequeueUpToV2", [](const Op& op) { dequeue(op, {kUnknown}); });
  records.add(
      "IteratorV2 AnonymousIteratorV3 IteratorFromStringHandleV2 IteratorToStringHandle "
      "OptionalHasValue",
      scalars);
  records.add("PlaceholderWithDefault", like<0>, kView, {has_default, declares_shape});
  records.add("PlaceholderV2", nullptr, {}, {declares_shape});
  records.add("OneShotIterator", scalars, {}, {input_pipeline});
  records.add("IteratorGetNextAsOptional", scalars, {}, {reads_iterator});
  records.add("MakeIterator", nullptr, {}, {housekeeping});
  records.add("DeleteMultiDeviceIterator RpcServerRegister", nullptr, {}, {remote_resources});
  // As registered in TensorFlow 2.22, which Python cannot ask.
  records.add(
      "ExperimentalGroupByReducerDataset ExperimentalGroupByWindowDataset "
      "ExperimentalMapAndBatchDataset ExperimentalParallelInterleaveDataset "
      "ExperimentalScanDataset ExperimentalTakeWhileDataset FilterDataset FlatMapDataset "
      "GeneratorDataset GroupByReducerDataset GroupByWindowDataset InterleaveDataset "
      "LegacyParallelInterleaveDatasetV2 MapAndBatchDataset MapDataset ParallelFilterDataset "
      "ParallelInterleaveDataset ParallelInterleaveDatasetV2 ParallelInterleaveDatasetV3 "
      "ParallelInterleaveDatasetV4 ParallelMapDataset ParallelMapDatasetV2 "
      "ScanDataset TakeWhileDataset",
      dataset, {}, {input_pipeline, makes_dataset, remote_resources});
  records.add("ReduceDataset", nullptr, {}, {makes_dataset, remote_resources});
  records.add("RegisterDataset RegisterDatasetV2", scalars, {}, {input_pipeline});
  records.add_pattern("*Dataset *DatasetV[0-9] DatasetFromGraph", dataset, {},
                      {input_pipeline, makes_dataset});
  records.add_pattern("*Dataset*", nullptr, {}, {input_pipeline});
}

}  // namespace placelab::records
