// The public interface, name by name. Users' programs rely on each line here, so lines are added,
// and never changed.
#include "placelab.h"

#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

namespace placelab {
namespace {

template <class V>
constexpr bool kHasOps = requires(Ops<V>& o, V x, typename Ops<V>::Variable v, Tensor t,
                                  HostFunction f) {
  o.device("GPU"), o.device(std::nullopt), o.on("GPU", [] {});
  o.constant(t, "n"), o.constant({1.F, 2.F}, "n"), o.scalar(1, "n"), o.indices({1, 2});
  o.apply("Op", {x, x}, "n"), o.identity(x, "n"), o.zeros_like(x, "n");
  o.sqrt(x, "n"), o.square(x, "n"), o.neg(x, "n"), o.exp(x, "n"), o.log(x, "n"), o.tanh(x, "n");
  o.relu(x, "n"), o.add(x, x, "n"), o.sub(x, x, "n"), o.mul(x, x, "n"), o.div(x, x, "n");
  o.maximum(x, x, "n"), o.greater(x, x, "n"), o.less(x, x, "n"), o.equal(x, x, "n");
  o.cast(x, DType::float16, "n"), o.matmul(x, x, "n"), o.matmul(x, x, {.a = true, .b = true}, "n");
  o.sum(x, {{0, 1}}, true, "n"), o.mean(x, {{0, 1}}, true, "n"), o.transpose(x, {{1, 0}}, "n");
  o.reshape(x, x, "n"), o.shape(x, DType::int64, "n"), o.fill(x, x, "n"), o.range(x, x, x, "n");
  o.strided_slice(x, x, x, x,
                  {.begin = 1, .end = 1, .ellipsis = 1, .new_axis = 1, .shrink_axis = 1}, "n");
  o.scatter_update(x, x, x, "n"), o.random_normal(x, DType::float64, 1, "n");
  o.variable(x, "n"), v.handle, v.type, o.read(v, "n");
  o.assign(v, x, "n"), o.assign_add(v, x, "n"), o.assign_sub(v, x, "n");
  o.assert_that(x, "message", {x}, "n"), o.host_callback(f, {x}, {t.type()}, "n");
};
static_assert(kHasOps<Output> && kHasOps<EagerTensor>);
static_assert(std::derived_from<GraphBuilder, Ops<Output>> &&
              std::derived_from<Eager, Ops<EagerTensor>>);
static_assert(std::derived_from<Strategy, Ops<EagerTensor>> &&
              std::derived_from<Replica, Ops<EagerTensor>>);

static_assert(requires(Tensor t, Shape s, TensorType type, Error error) {
  Tensor::of<float>({1, 2}, {1, 2}), Tensor::of({1, 2}), Tensor::of(std::vector<double>());
  Tensor::scalar(true), Tensor::filled(DType::boolean, s, 1), static_cast<float>(Half(1.F));
  t.has_value(), t.dtype(), t.shape(), t.type(), t.size(), t.bytes(), t.on_host(), t.to_host();
  t.values<Half>(), t.mutable_values<std::int64_t>(), t.to_doubles();
  Shape({Shape::kUnknown, Shape::kMaxRank}), Shape(std::vector<std::int64_t>()), Shape::unknown(2);
  s.has_rank(), s.rank(), s[0], s.begin(), s.end(), s.elements(), s == Shape();
  type.dtype, type.shape, type.bytes(), type == TensorType();
  to_string(s), to_string(type), to_string(DType::int32), to_string(error.code()), error.what();
  ErrorCode::invalid_argument, ErrorCode::not_found, ErrorCode::failed_precondition;
  ErrorCode::resource_exhausted, ErrorCode::unimplemented, ErrorCode::unavailable;
  ErrorCode::aborted, ErrorCode::internal;
});

static_assert(requires(GraphBuilder g, Output x, Outputs xs, GraphBuilder::Branch branch,
                       GraphBuilder::Body body) {
  x.name(), x.op(), x.requested_device(), x.type(), Variable(g.variable(x));
  g.colocate_with(x), g.after(xs), g.placeholder(DType::float32, {1}, "n"), g.group(xs, "n");
  g.initializer(), g.cond(x, branch, branch, "n"), g.switch_case(x, {branch}, "n");
  g.while_loop([](const Outputs& all) { return all[0]; }, body, xs, "n"), g.call(body, xs, "n");
  g.find("x:0"), g.nodes(), g.set_device(x, "GPU");
});

static_assert(requires(GraphBuilder g, Devices devices, Session s, Output x, Feeds feeds,
                       Trace trace, RunOptions run) {
  local_devices({.cpus = 1, .cuda_gpus = 1, .virtual_gpus = 1, .gpu_bytes = 1, .allow_tf32 = true});
  devices.names(), Policy::tensorflow, Feed{.tensor = x, .value = Tensor()};
  Session(g, devices,
          {.soft_placement = true,
           .policy = Policy::cost,
           .override = true,
           .machine = "",
           .host = "",
           .loop_trips = 1,
           .fuse = true});
  s.run({x}, feeds, {.fetch_to_host = true, .trace = &trace}), s.eval(x, feeds, run);
  s.placements(), s.placement("x"), s.placement(x), s.copies({x}, feeds, run);
  s.estimate({x}, feeds, run), s.placement_log(), s.folded_by_tensorflow();
});

static_assert(requires(NodePlacement node, Copy copy, StepEstimate step, Trace trace, Trace::Op op,
                       Trace::Transfer transfer) {
  node.name, node.op, node.requested, node.device, node.reason_code, node.reason;
  node.host_memory, node.generated, node.is_on("GPU"), assert_placement(node, "GPU", "message");
  copy.tensor, copy.from, copy.to, copy.bytes, copy == Copy();
  step.profile, step.time_us, step.peak_bytes, step.missing_bytes, step.tensorflow_time_us;
  step.cpu_time_us, step.summary, trace.ops, trace.transfers, trace.to_chrome_json();
  op.node, op.inputs, op.start_us, op.duration_us, op.emulated, op.launches, op.fused_into;
  transfer.copy, transfer.consumer, transfer.start_us, transfer.duration_us;
});

static_assert(requires(Devices devices, Eager eager, EagerTensor x, Strategy strategy,
                       Replica& replica, EagerVariable v, PerReplica xs,
                       std::shared_ptr<Workers> workers,
                       std::function<void(const std::string&)> log) {
  Eager(devices, {.soft_placement = true,
                  .copy_policy = CopyPolicy::silent,
                  .pin_small_ops = true,
                  .log_placement = true,
                  .log = log});
  CopyPolicy::warn, CopyPolicy::explicit_only, CopyPolicy::silent_for_int32;
  x.type(), x.placement(), x.device(), x.backing_device(), x.tensor();
  eager.fetch(x), eager.trace([] {}), workers->rank(), workers->size();
  Strategy(devices, {.devices = {"GPU:0"}, .workers = workers}), strategy.replicas();
  strategy.scope(Aggregation::none, Synchronization::on_write), Synchronization::on_read;
  Aggregation::sum, Aggregation::mean, Aggregation::only_first_replica;
  strategy.copies(v), strategy.distribute(Tensor()), strategy.fetch(x), strategy.trace([] {});
  strategy.run([](Replica&) { return EagerTensor(); }), strategy.reduce(ReduceOp::sum, xs, 0);
  replica.id(), replica.own(xs), replica.all_reduce(ReduceOp::mean, xs), replica.fetch(x);
});

TEST(Trace, KeepsNamesWholeInItsJson) {
  const std::string name = "</script> \"q\" \\ $x\n\x1b[2J é名";
  Eager eager(local_devices({.virtual_gpus = 1}));
  const Trace trace = eager.trace([&] {
    eager.scalar(1.F, name);
    eager.scalar(1.F, "\xff");
  });
  std::vector<std::string> names;
  for (const auto& event :
       nlohmann::json(nlohmann::json::parse(trace.to_chrome_json())["traceEvents"])) {
    if (event["ph"] == "X") names.push_back(event["name"]);
  }
  EXPECT_EQ(names, (std::vector<std::string>{name, "\uFFFD"}));
}

}  // namespace
}  // namespace placelab
