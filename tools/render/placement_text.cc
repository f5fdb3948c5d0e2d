// Where a model's nodes are, or why they are nowhere.
#include "tools/analysis/node_groups.h"
#include "tools/analysis/wording.h"
#include "tools/render/layout.h"

namespace placelab {
namespace {

std::string copy_text(const PlacedModel& model, const Step& copy) {
  const Placement& placement = model.placement;
  const Slot& from = model.plan.slots[copy.inputs[0]];
  const Slot& to = model.plan.slots[copy.outputs[0]];
  const std::optional<std::int64_t> bytes = from.type.bytes();
  const bool hidden = copy.node != kNoNode && to.memory == kHostMemory &&
                      !placement.target.is_cpu(placement.nodes[copy.node].device);
  return fmt::format(
      "'{}', {}, from {} to {} {}{}", placement.graph.tensor_name(from.tensor),
      bytes ? bytes_text(static_cast<double>(*bytes)) : to_string(from.type),
      placement.target.brief(from.device), placement.target.brief(to.device),
      copy.node == kNoNode ? "as a result" : fmt::format("for '{}'", model.node(copy.node).name),
      hidden ? ", which wants it in host memory" : "");
}

// "12 nodes: 10 on GPU:0, 2 on CPU:0".
std::string tally(const Placement& placement, const Nodes& ids) {
  std::vector<std::string> parts;
  for (const Nodes& group : grouped(ids, [&](NodeId id) { return placement.nodes[id].device; })) {
    parts.push_back(counted(std::ssize(group), "on", "on") + " " +
                    placement.target.brief(placement.nodes[group[0]].device));
  }
  return fmt::format("{}{}{}", counted(std::ssize(ids), "node"), ids.empty() ? "" : ": ",
                     join(parts));
}

Section counts(const PlacedModel& model) {
  const std::vector<bool> in_step = model.marks(model.step_nodes);
  Nodes step = model.step_nodes;
  std::erase_if(step, [&](NodeId id) { return model.node(id).within != kNoNode; });
  Nodes rest;
  for (NodeId id = 0; id < model.placement.graph.size(); ++id) {
    if (!in_step[id] && !model.node(id).generated && model.node(id).within == kNoNode)
      rest.push_back(id);
  }
  Section section{
      "", {fmt::format("T{} has {}.", model.step.title.substr(1), tally(model.placement, step))}};
  if (!rest.empty())
    section.lines.push_back(fmt::format("Savers, initialisers and all else outside it have {}.",
                                        tally(model.placement, rest)));
  if (const auto& others = model.step.other_signatures; !others.empty())
    section.lines.push_back(fmt::format("The other signatures are {}.", some_names(others)));
  return section;
}

void add_groups(Layout& layout, const PlacedModel& model, const std::vector<NodeGroup>& groups,
                std::string_view title, size_t shown) {
  std::int64_t nodes = 0;
  for (const NodeGroup& group : groups) nodes += std::ssize(group.nodes);
  layout.add(fmt::format("{}: {}", title, counted(nodes, "node")), shown, groups,
             [&](const NodeGroup& group) {
               const size_t others = group.nodes.size() - 1;
               return fmt::format("'{}'{}: {}", model.node(group.nodes[0]).name,
                                  others > 0 ? fmt::format(" and {} like it", others) : "",
                                  group.cause);
             });
}

}  // namespace

void add_placement(Layout& layout, const Report& report) {
  const PlacedModel& model = *report.model;
  layout.add(counts(model));
  add_groups(layout, model, nodes_on_cpu(model), "On the CPU", 5);
  add_groups(layout, model, nodes_not_where_they_asked(model),
             "Ops that did not get the device they asked for", 5);
  add_groups(layout, model, nodes_in_host_memory(model),
             "Reports the GPU, and works in host memory", 3);
  if (const Nodes folded = folded_nodes(model); !folded.empty()) {
    std::vector<std::string_view> names;
    for (const NodeId id : folded) names.push_back(model.node(id).name);
    layout.add({"TensorFlow would fold into constants, and never run: " +
                    counted(std::ssize(names), "node"),
                {some_names(names)}});
  }
  Section inside{"Inside calls"};
  for (const Body& body : report.bodies) {
    if (body.in_step)
      inside.lines.push_back(fmt::format("'{}' {}.", model.node(body.node).name, body.text));
  }
  layout.add(std::move(inside));
}

void add_copies(Layout& layout, const PlacedModel& model) {
  if (model.copies.empty()) return layout.add({"", {"Nothing is copied between devices."}});
  // One of unknown size is likelier to be a batch than a scalar.
  constexpr std::int64_t kGuess = 4 << 10;
  std::vector<std::pair<std::int64_t, const Step*>> copies;
  double total = 0;
  size_t open = 0;
  for (const Step* copy : model.copies) {
    const std::optional<std::int64_t> bytes = model.plan.slots[copy->inputs[0]].type.bytes();
    total += static_cast<double>(bytes.value_or(0));
    open += bytes ? 0 : 1;
    copies.emplace_back(bytes.value_or(kGuess), copy);
  }
  std::stable_sort(copies.begin(), copies.end(),
                   [](const auto& a, const auto& b) { return a.first > b.first; });
  std::string title = "Copies: " + counted(std::ssize(copies), "tensor");
  if (open < copies.size()) title += ", " + bytes_text(total);
  if (open > 0)
    title +=
        open == copies.size() ? " of unknown size" : fmt::format(" and {} of unknown size", open);
  layout.add(title, 5, copies, [&](const auto& copy) { return copy_text(model, *copy.second); });
}

void add_trace(Layout& layout, const Report& report) {
  const PlacedModel& model = *report.model;
  const Placement& placement = model.placement;
  Section section{
      fmt::format("Why '{}' is where it is", model.node(report.trace->causes[0].node).name),
      {},
      50};
  for (const auto& [id, evidence] : report.trace->causes) {
    const DeviceId device = placement.nodes[id].device;
    section.lines.push_back(
        fmt::format("'{}' ({}) is on {}. {}", model.node(id).name, model.node(id).op,
                    device == kNoDevice ? "no device" : placement.target.brief(device),
                    placement.describe(id).reason));
    for (const std::string& line : evidence) section.lines.push_back("  " + line);
  }
  layout.add(std::move(section));
  layout.add("Its copies", Section::kAll, report.trace->copies,
             [&](const Step* copy) { return copy_text(model, *copy); });
}

}  // namespace placelab
