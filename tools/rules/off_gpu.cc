// The parts of a step that the host does, and the copies that they make.
#include <numeric>

#include "tools/analysis/analyses.h"
#include "tools/analysis/costs.h"
#include "tools/analysis/grouped.h"
#include "tools/analysis/wording.h"

namespace placelab {
namespace {

// Up to this many numbers may be a shape, or a batch's labels.
constexpr std::int64_t kFewNumbers = 1024;

bool is_large(const TensorType& type) {
  return has_unknown_size(type) || type.shape.elements() > kFewNumbers;
}

// What some nodes on the host take from a device's memory, and what a device takes from them.
struct Traffic {
  int in = 0;
  int out = 0;
  bool large = false;
  bool known = true;
  double bytes = 0;

  std::string text() const {
    return fmt::format("{} {} {} the GPU{}.", counted(in + out, "tensor"),
                       in + out == 1 ? "is copied" : "are copied",
                       in == 0    ? "to"
                       : out == 0 ? "from"
                                  : "from and back to",
                       known ? ", " + bytes_text(bytes) + (in + out > 1 ? " in all" : "") : "");
  }
};

std::vector<Traffic> traffic_of(const PlacedModel& model, const std::vector<Nodes>& groups) {
  std::vector<int> group_of(model.placement.graph.size(), -1);
  for (int group = 0; group < std::ssize(groups); ++group) {
    for (const NodeId id : groups[group]) group_of[id] = group;
  }
  std::vector<Traffic> all(groups.size());
  for (const Step* copy : model.copies) {
    const Slot& from = model.plan.slots[copy->inputs[0]];
    const bool to_host = model.plan.slots[copy->outputs[0]].memory == kHostMemory;
    const NodeId end = to_host ? copy->node : from.tensor.node;
    if (end == kNoNode || group_of[end] < 0) continue;
    Traffic& traffic = all[group_of[end]];
    ++(to_host ? traffic.in : traffic.out);
    traffic.large |= is_large(from.type);
    traffic.known &= !has_unknown_size(from.type);
    traffic.bytes += assumed_bytes(from.type);
  }
  return all;
}

bool lacks_kernel(ReasonCode code) {
  using enum ReasonCode;
  return code == no_kernel || code == soft_no_kernel || code == kernel_priority ||
         code == unknown_op;
}

// How well a node says why it and its neighbours are on the CPU. 0 for one that only follows.
int weight_as_cause(const PlacedModel& model, NodeId id) {
  using enum ReasonCode;
  const ReasonCode code = model.placement.nodes[id].reason.code;
  const int works = does_work(model.node(id)) ? 1 : 0;
  if (lacks_kernel(code)) return works == 1 ? 6 : 2;
  if (code == requested || code == soft_conflict || code == soft_missing_device) return 4 + works;
  return code == follows_input || code == follows_consumers || code == enclosed ? 0 : 1 + works;
}

// Connected stretches of the nodes, each with its cause first and then those that do work.
std::vector<Nodes> stretches(const PlacedModel& model, const Nodes& ids) {
  const std::vector<bool> among = model.marks(ids);
  Nodes parents(among.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](NodeId id) {
    while (parents[id] != id) id = parents[id] = parents[parents[id]];
    return id;
  };
  for (const NodeId id : ids) {
    const auto join_to = [&](NodeId other) {
      if (other != kNoNode && among[other]) parents[root(other)] = root(id);
    };
    for (const Endpoint input : model.node(id).inputs) join_to(input.node);
    join_to(model.placement.nodes[id].reason.cause);
    join_to(model.node(id).within);
  }
  std::vector<Nodes> all = grouped(ids, root);
  for (Nodes& stretch : all) {
    std::stable_sort(stretch.begin(), stretch.end(), [&](NodeId a, NodeId b) {
      return weight_as_cause(model, a) > weight_as_cause(model, b);
    });
  }
  return all;
}

bool is_string(const TensorType& type) { return type.dtype == DType::string; }

bool reads_strings(const PlacedModel& model, const FlatNode& node) {
  return std::ranges::any_of(
      node.inputs, [&](Endpoint input) { return is_string(model.placement.graph.type(input)); });
}

bool has_strings(const PlacedModel& model, const FlatNode& node) {
  return reads_strings(model, node) || std::ranges::any_of(node.outputs, is_string);
}

// "Cast its inputs to float32…", if one change of type gives the node a kernel on a GPU.
std::optional<std::string> cast_that_helps(const PlacedModel& model, const FlatNode& node) {
  for (const auto& [name, value] : node.attrs.entries()) {
    const DType* dtype = std::get_if<DType>(&value);
    if (dtype == nullptr) continue;
    const bool is_integer = to_string(*dtype).find("int") != std::string::npos;
    for (const DType other : {is_integer ? DType::int64 : DType::float32, DType::float32}) {
      Node changed{.op = node.op, .attrs = node.attrs};
      changed.attrs.set(name, other);
      if (other != *dtype &&
          catalog_of(model.placement.target).find(changed, Symbol("GPU")) != nullptr)
        return fmt::format("Use {} there in place of {}: {} has a GPU kernel for that.", other,
                           *dtype, node.op);
    }
  }
  return std::nullopt;
}

std::string way_off_the_cpu(const PlacedModel& model, NodeId id) {
  const auto [code, cause] = model.placement.nodes[id].reason;
  if (code == ReasonCode::requested) return "Remove the tf.device scope that asks for the CPU.";
  const bool by_other = code == ReasonCode::colocated_no_kernel && cause != kNoNode;
  if (code == ReasonCode::unknown_op || (!lacks_kernel(code) && !by_other)) return {};
  const FlatNode& node = model.node(by_other ? cause : id);
  if (reads_strings(model, node))
    return "Turn the strings into numbers in the tf.data pipeline, and feed the model those.";
  if (has_strings(model, node))
    return "The step makes text here, as tf.print does. Do that outside the step, or less often.";
  return cast_that_helps(model, node)
      .value_or(fmt::format("Move {} into the tf.data pipeline or out of the step, or use an op "
                            "that has a GPU kernel.",
                            node.op));
}

void find_cpu_stretches(Report& report) {
  using enum Trait;
  const PlacedModel& model = *report.model;
  const Placement& placement = model.placement;
  const std::vector<Nodes> all = stretches(model, model.running([&](NodeId id) {
    const FlatNode& node = model.node(id);
    return model.on_cpu(id) && !node.op.is(placeholder, constant, host_callback, input_pipeline,
                                           makes_dataset, reads_iterator);
  }));
  // Those with one cause are one finding.
  std::map<std::pair<ReasonCode, std::string>, size_t> positions;
  std::vector<Nodes> groups;
  for (const Nodes& stretch : all) {
    const bool matters = std::any_of(stretch.begin(), stretch.end(), [&](NodeId id) {
      return does_work(model.node(id)) || model.node(id).is_variable();
    });
    if (!matters) continue;
    const FlatNode& lead = model.node(stretch[0]);
    const ReasonCode code = placement.nodes[stretch[0]].reason.code;
    const std::string kind = !lacks_kernel(code) ? ""
                             : has_strings(model, lead)
                                 ? "strings"
                                 : typed_op(lead, placement.target.catalog());
    const auto [position, added] = positions.try_emplace({code, kind}, groups.size());
    if (added) groups.emplace_back();
    Nodes& group = groups[position->second];
    group.insert(group.end(), stretch.begin(), stretch.end());
  }
  const std::vector<Traffic> traffic = traffic_of(model, groups);
  for (size_t i = 0; i < groups.size(); ++i) {
    Nodes own = groups[i];
    std::erase_if(own, [&](NodeId id) {
      return !does_work(model.node(id)) && !model.node(id).is_variable();
    });
    const NodeId cause = groups[i][0];
    const bool between = traffic[i].in > 0 && traffic[i].out > 0;
    const std::string gist = model.layers().clause(own, "run") +
                             (between ? " on the CPU, between GPU ops" : " on the CPU");
    Finding finding{.code = kOffGpu,
                    .title = sentence(gist),
                    .nodes = own,
                    .evidence = {fmt::format("'{}': {}", model.node(cause).name,
                                             placement.describe(cause).reason)},
                    .fix = way_off_the_cpu(model, cause),
                    .cost_us = cost_of(report, groups[i]),
                    .gist = gist};
    if (traffic[i].in + traffic[i].out > 0) finding.evidence.push_back(traffic[i].text());
    const bool large = std::any_of(own.begin(), own.end(), [&](NodeId id) {
      return std::any_of(model.node(id).outputs.begin(), model.node(id).outputs.end(), is_large);
    });
    advise(report, std::move(finding), between || large || traffic[i].large);
  }
}

// What Keras wrote is not the user's to change, so it is a note, and only if it is costly.
void find_host_integers(Report& report, bool by_keras) {
  constexpr std::int64_t kLongestShape = 64;
  const PlacedModel& model = *report.model;
  const Nodes ids = model.running([&](NodeId id) {
    const FlatNode& node = model.node(id);
    const auto is_data = [&](const TensorType& type) {
      return type.dtype == DType::int32 && (type.shape.elements() > kLongestShape ||
                                            (has_unknown_size(type) && type.shape.has_rank()));
    };
    return !node.compiled && does_work(node) && node.attrs.functions().empty() &&
           !node.op.is(Trait::host_callback) &&
           model.placement.works_on_host(id, model.placement.nodes[id].device) &&
           (std::any_of(node.outputs.begin(), node.outputs.end(), is_data) ||
            is_data(model.placement.graph.type(node.inputs[0]))) &&
           by_keras == (node.source.node != kNoNode &&
                        model.options.live.keras_int32.contains(
                            model.placement.graph.written(node.source).name));
  });
  if (ids.empty()) return;
  const Traffic traffic = traffic_of(model, {ids})[0];
  const std::string gist = model.layers().clause(ids, "compute") + " with int32 on the host";
  Finding finding{
      .code = kHostInt32,
      .title = sentence(gist),
      .nodes = ids,
      .evidence = {fmt::format("{} reports the GPU, but its int32 kernel works in host memory.",
                               model.node(ids[0]).op)},
      .fix = "Use int64 or float32 there, whose kernels work on the GPU.",
      .cost_us = cost_of(report, ids),
      .gist = gist};
  if (traffic.in + traffic.out > 0) finding.evidence.push_back(traffic.text());
  if (by_keras) {
    finding.evidence.emplace_back("It is Keras's own code.");
    finding.fix = "Inputs of int64 may avoid some of it. Under XLA, it all runs on the GPU.";
    finding.is_advice = true;
    if (finding.cost_us && share_of(report, *finding.cost_us) >= kWorthAWarning)
      report.findings.push_back(std::move(finding));
    return;
  }
  if (finding.cost_us && share_of(report, *finding.cost_us) < kWorthAWarning / 5) return;
  const bool large = std::any_of(ids.begin(), ids.end(), [&](NodeId id) {
    constexpr double kMany = 16 << 10;
    constexpr double kUsualBatch = 32;
    const TensorType& type = model.placement.graph.type(model.node(id).inputs[0]);
    return records::assumed_elements(type.shape) * (has_unknown_size(type) ? kUsualBatch : 1) >=
           kMany;
  });
  advise(report, std::move(finding), large || (traffic.in > 0 && traffic.large));
}

// Under XLA it is an error, which is found elsewhere.
void find_python_calls(Report& report) {
  const PlacedModel& model = *report.model;
  const Nodes ids = model.running([&](NodeId id) {
    return model.node(id).op.is(Trait::host_callback) && !model.node(id).compiled;
  });
  if (ids.empty()) return;
  const std::string gist = model.layers().clause(ids, "call") + " Python in every step";
  advise(report,
         {.code = kPythonInStep,
          .title = sentence(gist),
          .nodes = ids,
          .evidence = {fmt::format("The step waits while the host runs it, under Python's lock{}.",
                                   model.on_cpu(ids[0]) ? "" : ", though the op reports the GPU")},
          .fix = "Write it with TensorFlow's or Keras's ops, or move it into the tf.data pipeline.",
          .gist = gist},
         true);
}

void find_copies_between_gpus(Report& report) {
  const PlacedModel& model = *report.model;
  Nodes readers;
  for (const Step* copy : model.copies) {
    const Slot& from = model.plan.slots[copy->inputs[0]];
    if (from.memory != kHostMemory && model.plan.slots[copy->outputs[0]].memory != kHostMemory &&
        copy->node != kNoNode && is_large(from.type))
      readers.push_back(copy->node);
  }
  if (readers.empty()) return;
  Finding finding{
      .code = "gpu_copies",
      .title = fmt::format("The step copies {} from one GPU to another, for {}.",
                           counted(std::ssize(readers), "tensor"), model.layers().subject(readers)),
      .nodes = readers,
      .fix = "`placelab optimize --override` tells whether another split is faster.",
      .is_advice = true};
  report.findings.push_back(std::move(finding));
}

// On the CPU, another finding has said so.
void find_ignored_requests(Report& report) {
  const PlacedModel& model = *report.model;
  const bool has_gpu = model.placement.target.types().size() > 1;
  for (const Finding* detail : report.with(kRequestIgnored)) {
    Nodes ids = detail->nodes;
    std::erase_if(ids, [&](NodeId id) {
      return (has_gpu && model.on_cpu(id)) ||
             !(does_work(model.node(id)) || model.node(id).is_variable());
    });
    if (ids.empty()) continue;
    report.findings.push_back(
        {.code = "other_device",
         .title = sentence(fmt::format(
             "{} for {}, and got {}", model.layers().clause(ids, "ask"), model.node(ids[0]).device,
             model.placement.target.brief(model.placement.nodes[ids[0]].device))),
         .nodes = ids,
         .evidence = {detail->title},
         .is_advice = true});
  }
}

}  // namespace

void find_host_work(Report& report) {
  find_python_calls(report);
  find_ignored_requests(report);
  if (report.model->placement.target.types().size() == 1) return;
  find_cpu_stretches(report);
  for (const bool by_keras : {false, true}) find_host_integers(report, by_keras);
  find_copies_between_gpus(report);
}

}  // namespace placelab
