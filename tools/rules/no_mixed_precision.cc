// Work on the GPU that is slower than it need be, or not needed at all.
#include "core/cost/kernel_time.h"
#include "core/placement/problems.h"
#include "tools/analysis/analyses.h"
#include "tools/analysis/costs.h"
#include "tools/analysis/grouped.h"
#include "tools/analysis/mixed_precision.h"
#include "tools/analysis/wording.h"
#include "tools/tensorflow/cost/kernels.h"

namespace placelab {
namespace {

// A small product is priced as a whole tile, most of which is empty. This is only its work.
double full_card_us(const OpCost& cost, const Card& card) {
  const double gflops = std::max(card.gpu->float32_gflops, tensor_gflops(cost.dtype, card));
  return std::max(cost.flops / gflops, cost.bytes / card.gpu->gb_per_s) / 1e3;
}

// What the step would gain if the GPU's ops that pass the test were of a type half as wide.
template <class Test>
double gain_from_narrowing(const PlacedModel& model, const PricedStep& price, const Card& card,
                           DType from, DType to, const Test& test) {
  TaskGraph graph = price.step.graph;
  for (int task = 0; task < graph.size(); ++task) {
    const NodeId id = price.step.task_nodes[task];
    OpCost cost = price.step.task_costs[task];
    if (cost.dtype != from || cost.bytes == 0 || cost.kind.empty() ||
        !is_on_gpu(model.placement, id) || !test(id, cost))
      continue;
    cost.dtype = to;
    cost.bytes /= 2;
    graph.tasks[task].times[model.placement.nodes[id].device].run_us =
        kernel_us(cost, card, is_in_cluster(model.placement, id));
  }
  return std::max(0.0, price.time_us - Simulator(graph).time_us(price.step.placed));
}

bool multiplies(const FlatNode& node) { return node.op.record().cost.family == Family::matmul; }

bool gives(const FlatNode& node, DType dtype) {
  return !node.outputs.empty() && node.outputs[0].dtype == dtype;
}

// Of a variable if the tensor is its handle.
Shape held_shape(const FlatGraph& graph, Endpoint tensor) {
  const TensorType& type = graph.type(tensor);
  if (type.dtype != DType::resource) return type.shape;
  return graph.nodes[maker_of(graph, tensor.node)].attrs.get_or("shape", Shape::unknown());
}

// Of what the node makes, or of the variable that it writes.
Shape written_shape(const FlatGraph& graph, const FlatNode& node) {
  return node.outputs.empty() ? held_shape(graph, node.inputs[0]) : node.outputs[0].shape;
}

void find_float64(Report& report, const PricedStep* price, const Card* card) {
  constexpr std::int64_t kFewNumbers = 1024;
  const PlacedModel& model = *report.model;
  Nodes ids = model.running([&](NodeId id) {
    const FlatNode& node = model.node(id);
    return gives(node, DType::float64) && does_work(node) && is_on_gpu(model.placement, id) &&
           (has_unknown_size(node.outputs[0]) || node.outputs[0].shape.elements() > kFewNumbers);
  });
  if (ids.empty()) return;
  // The optimizer only follows the layers.
  Nodes products = ids;
  std::erase_if(products, [&](NodeId id) { return !multiplies(model.node(id)); });
  if (!products.empty()) ids = products;
  const std::string gist = model.layers().clause(ids, "compute") + " in float64";
  Finding finding{
      .code = "float64",
      .title = sentence(gist),
      .nodes = ids,
      .evidence = {card != nullptr && card->float64_divisor > 1
                       ? fmt::format("The {} does float64 at {} of float32's rate.",
                                     card->gpu->name,
                                     card->float64_divisor == 2
                                         ? "half"
                                         : fmt::format("1/{:g}", card->float64_divisor))
                       : "GPUs do float64 at a half to a sixty-fourth of float32's rate."},
      .fix = "Use float32. float64 often comes from a NumPy array, or from dtype='float64'.",
      .gist = gist};
  if (price != nullptr) {
    finding.cost_us = gain_from_narrowing(model, *price, *card, DType::float64, DType::float32,
                                          [](NodeId, const OpCost&) { return true; });
    finding.gist += ", which costs " + share_text(report, *finding.cost_us);
  }
  advise(report, std::move(finding), !products.empty());
}

void find_float32(Report& report, const PricedStep& price, const Card& card) {
  const PlacedModel& model = *report.model;
  const FlatGraph& graph = model.placement.graph;
  const GpuProfile& gpu = *card.gpu;
  const Nodes products = model.running(
      [&](NodeId id) { return multiplies(model.node(id)) && is_on_gpu(model.placement, id); });
  const bool has_tensor_cores = card.half_gflops > 1.5 * gpu.float32_gflops;
  if (!has_tensor_cores ||
      std::none_of(products.begin(), products.end(),
                   [&](NodeId id) { return gives(model.node(id), DType::float32); }) ||
      std::any_of(products.begin(), products.end(),
                  [&](NodeId id) { return is_16_bit(model.node(id)); }))
    return;
  // Weights and their updates stay float32.
  std::set<std::string> weights;
  for (const FlatNode& node : graph.nodes) {
    if (node.is_variable()) weights.insert(to_string(node.attrs.get_or("shape", Shape::unknown())));
  }
  const double gain_us = gain_from_narrowing(
      model, price, card, DType::float32, DType::float16, [&](NodeId id, const OpCost& cost) {
        // An op that is over about as soon as it has started gains nothing.
        if (full_card_us(cost, card) < gpu.kernel_us) return false;
        const FlatNode& node = model.node(id);
        return multiplies(node) ||
               (!node.inputs.empty() && !weights.contains(to_string(written_shape(graph, node))));
      });
  if (price.time_us - gain_us >= price.range_around(price.time_us)[0]) return;
  advise(report,
         {.code = kNoMixedPrecision,
          .title = fmt::format(
              "The step computes in float32, and so gets {} from the {}'s tensor cores.",
              card.tf32_gflops > 0 ? "only TF32's rate" : "little", gpu.name),
          .evidence = {"They are fastest with float16. This gain is an upper bound: the casts "
                       "are left out."},
          .fix = mixed_precision_steps(model),
          .cost_us = gain_us,
          .gist = fmt::format("mixed precision would make it up to {} as fast",
                              times(price.time_us / (price.time_us - gain_us)))},
         true);
}

// From Keras 3.0 to 3.6, fit() fails or trains nothing if an epoch has fewer steps than a group.
bool can_group_steps(const LiveFacts& live) {
  return live.is_keras_model() && (live.keras.first == 2 || live.keras >= std::pair(3, 7));
}

void find_small_step(Report& report, const PricedStep& price, const Card& card) {
  // Python and TensorFlow take longer than this to start any step.
  static constexpr double kLeastWorkUs = 200;
  const PlacedModel& model = *report.model;
  const GpuProfile& gpu = *card.gpu;
  double work_us = 0;
  bool uses_gpu = false;
  for (int task = 0; task < price.step.graph.size(); ++task) {
    const OpCost& cost = price.step.task_costs[task];
    if (cost.bytes == 0 || !is_on_gpu(model.placement, price.step.task_nodes[task])) continue;
    uses_gpu = true;

    work_us +=
        price.step.graph.tasks[task].runs *
        (cost.dtype == DType::float64 ? kernel_us(cost, card, false) - cost.launches * gpu.kernel_us
                                      : full_card_us(cost, card));
  }
  if (!uses_gpu || work_us >= kLeastWorkUs || model.options.live.steps_per_execution > 1) return;
  // Then the host's work is the trouble.
  const auto warnings = report.with(Severity::warning);
  if (std::any_of(warnings.begin(), warnings.end(),
                  [](const Finding* other) { return other->cost_us > kLeastWorkUs; }))
    return;
  advise(report,
         {.code = kSmallStep,
          .title = "The step is too small for a GPU to help.",
          .evidence = {fmt::format(
              "The {} computes for only {}. The rest is starting kernels and waiting.", gpu.name,
              time_text(work_us))},
          .fix = can_group_steps(model.options.live)
                     ? "Use a larger batch, compile with steps_per_execution=32, or run on the CPU."
                     : "Use a larger batch, or run on the CPU.",
          .cost_us = std::max(0.0, price.time_us - work_us),
          .gist = "it is too small for a GPU to help"},
         true);
}

// A lookup's gradient has a few rows, and most optimizers then work on all of them.
void find_table_rewrites(Report& report) {
  constexpr std::int64_t kLargeTable = 4 << 20;
  constexpr std::int64_t kSparse = 8;
  const PlacedModel& model = *report.model;
  const FlatGraph& graph = model.placement.graph;
  const auto table_of = [&](NodeId id) { return held_shape(graph, model.node(id).inputs[0]); };
  const Nodes lookups = model.running([&](NodeId id) {
    const FlatNode& node = model.node(id);
    return node.op.is(Trait::gathers) && !node.inputs.empty() && !node.outputs.empty() &&
           table_of(id).rank() == 2 && table_of(id).elements() >= kLargeTable / 4 &&
           node.outputs[0].shape.elements() < table_of(id).elements() / kSparse;
  });
  for (const Nodes& group : grouped(lookups, [&](NodeId id) { return to_string(table_of(id)); })) {
    const Shape table = table_of(group[0]);
    const Nodes writers = model.running([&](NodeId id) {
      return does_work(model.node(id)) && written_shape(graph, model.node(id)) == table;
    });
    const auto any = [&](const auto& test) {
      return std::any_of(writers.begin(), writers.end(), test);
    };
    // A table that is also a product's weights has a gradient in every row.
    if (any([&](NodeId id) { return multiplies(model.node(id)); }) || !any([&](NodeId id) {
          using enum Trait;
          const FlatNode& node = model.node(id);
          return node.op.is(assigns, adds_to_variable, subtracts_from_variable);
        }))
      continue;
    const std::string& optimizer = model.options.live.optimizer;
    const std::string gist =
        fmt::format("{} rewrites the whole table of {}",
                    optimizer.empty() ? "the optimizer" : optimizer, model.layers().subject(group));
    Finding finding{.code = "table_rewrite",
                    .title = sentence(gist + " in every step"),
                    .nodes = group,
                    .evidence = {fmt::format("The table has {}, and a step looks up few of them.",
                                             counted(table[0], "row"))},
                    .fix =
                        "Train it with SGD without momentum, which writes only those rows, or use "
                        "a larger batch.",
                    .cost_us = cost_of(report, writers),
                    .gist = gist};
    if (finding.cost_us) finding.gist += ", which takes " + share_text(report, *finding.cost_us);
    if (!finding.cost_us || share_of(report, *finding.cost_us) >= 2 * kWorthAWarning)
      advise(report, std::move(finding), table.elements() >= kLargeTable);
  }
}

}  // namespace

void find_waste(Report& report, const PricedStep* price, const Card* card) {
  find_table_rewrites(report);
  if (report.model->placement.target.types().size() == 1) return;
  find_float64(report, price, card);
  if (price == nullptr || price->certainly_fits != true) return;
  find_small_step(report, *price, *card);
  if (report.with(kSmallStep).empty()) find_float32(report, *price, *card);
}

}  // namespace placelab
