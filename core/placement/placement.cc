#include "core/placement/placement.h"

namespace placelab {
namespace {

const KernelDef* kernel_on(const Placement& placement, NodeId id, DeviceId device) {
  if (placement.graph.nodes[id].fate == Fate::folded) return nullptr;  // As for any constant.
  if (placement.nodes[id].device == device) return placement.nodes[id].kernel;
  const Target& target = placement.target;
  return target.catalog().find(placement.graph.nodes[id], target.devices()[device].type);
}

// XLA keeps all data on its device, int32 too.
bool in_cluster_memory(const Placement& placement, NodeId id, DType dtype, DeviceId device) {
  return placement.graph.nodes[id].compiled && dtype != DType::resource &&
         !placement.target.is_cpu(device);
}

}  // namespace

std::string_view to_string(Tie::Kind kind) {
  constexpr auto kWords =
      std::to_array<std::string_view>({"uses the variable of", "reads the dataset of",
                                       "is colocated with", "shares a call's resource with"});
  return kWords.at(static_cast<size_t>(kind));
}

DeviceId Placement::input_memory(NodeId node, int port, DType dtype, DeviceId device) const {
  const FlatNode& consumer = graph.nodes[node];
  if (in_cluster_memory(*this, node, dtype, device)) return device;
  const bool host =
      target.is_cpu(device) ||
      target.catalog().input_on_host(consumer, kernel_on(*this, node, device), port, dtype);
  return host ? kHostMemory : device;
}

DeviceId Placement::output_memory(Endpoint tensor, DeviceId device) const {
  if (in_cluster_memory(*this, tensor.node, graph.type(tensor).dtype, device)) return device;
  const bool host =
      target.is_cpu(device) ||
      target.catalog().output_on_host(graph.nodes[tensor.node],
                                      kernel_on(*this, tensor.node, device), tensor.port);
  return host ? kHostMemory : device;
}

bool Placement::works_on_host(NodeId node, DeviceId device) const {
  return !target.is_cpu(device) && !graph.nodes[node].compiled &&
         target.catalog().works_on_host(graph.nodes[node], kernel_on(*this, node, device));
}

NodeId Placement::find(std::string_view name) const {
  for (NodeId id = 0; id < graph.size(); ++id) {
    if (graph.nodes[id].name == name) return id;
  }
  return kNoNode;
}

NodePlacement Placement::describe(NodeId node) const {
  const FlatNode& flat = graph.nodes[node];
  const auto& [device, kernel, group, reason] = nodes[node];
  const Node* cause = reason.cause == kNoNode ? nullptr : &graph.nodes[reason.cause];
  return {.name = flat.name,
          .op = flat.op.str(),
          .requested = flat.device.str(),
          .device = device == kNoDevice ? "" : target.full_name(device).str(),
          .reason_code = std::string(to_string(reason.code)),
          .reason = notes.contains(node) ? notes.at(node)
                                         : reason_text(reason.code, flat, cause, target, device),
          .host_memory = device != kNoDevice && works_on_host(node, device),
          .generated = flat.generated};
}

std::string Placement::log() const {
  std::string text;
  for (const NodeId id : order) {
    text += fmt::format("{}: ({}): {}\n", graph.nodes[id].name, graph.nodes[id].op,
                        target.full_name(nodes[id].device));
  }
  return text;
}

void Placement::require_placed() const {
  if (problems.empty()) return;
  constexpr size_t kShown = 20;
  std::vector<std::string> lines;
  for (const Problem& problem : std::span(problems).first(std::min(kShown, problems.size()))) {
    lines.push_back(problem.message + " " + problem.fix);
  }
  if (problems.size() > kShown)
    lines.push_back(fmt::format("And {} more.", problems.size() - kShown));
  reject("cannot place the graph:\n  {}", join(lines, "\n  "));
}

}  // namespace placelab
